//! Whether a device takes one op, and if not, why.

use super::graph::Graph;
use super::profile::{Profile, Requirement, Rule};
use crate::ir::{Attr, Model, Op, Type, ValueId};
use crate::ops;
use rustc_hash::FxHashMap;
use std::fmt::Display;

pub struct Support<'p> {
    pub profile: &'p Profile,
    /// By whether the op is custom, and its name.
    rules: FxHashMap<(bool, &'p str), &'p Rule>,
}

/// Leaves with the reason unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)*) => {
        if !$condition {
            return Err(format!($($reason)*));
        }
    };
}

fn either(choices: impl IntoIterator<Item = impl Display>) -> String {
    let choices: Vec<String> = choices.into_iter().map(|choice| choice.to_string()).collect();
    match choices.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => choices.concat(),
    }
}

impl<'p> Support<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let entries = |rule: &'p Rule| {
            let builtins = rule.ops.iter().map(|name| (false, name.as_str()));
            builtins
                .chain(rule.custom_ops.iter().map(|name| (true, name.as_str())))
                .map(move |key| (key, rule))
        };
        Self { profile, rules: profile.rules.iter().flat_map(entries).collect() }
    }

    pub fn check(&self, graph: &Graph, op: &Op) -> Result<(), String> {
        let (device, is_custom) = (&self.profile.device, op.name == ops::CUSTOM);
        let name = if is_custom {
            ops::short_name(op)
        } else {
            op.name.strip_prefix("tfl.").unwrap_or(&op.name)
        };
        let Some(rule) = self.rules.get(&(is_custom, name)) else {
            return Err(format!(
                "the {device} has no {} `{name}`",
                if is_custom { "custom op" } else { "kernel for" }
            ));
        };
        // The version comes last: it says only that some type or option is new to the device.
        let case = Case { profile: self.profile, graph, model: graph.model, op };
        case.check_tensors(rule)?;
        rule.require.iter().try_for_each(|requirement| case.check(requirement))?;
        if let Some(most) = rule.max_version {
            let version = ops::version(graph.model, op);
            require!(
                version <= most,
                "its types and options make it version {version} of `{name}`; the {device} takes at most version {most}"
            );
        }
        Ok(())
    }

    /// A DEQUANTIZE that the device skips, because its readers take the f16 constant itself.
    pub fn is_skipped(&self, model: &Model, op: &Op) -> bool {
        reads_f16_constant(self.profile, model, op)
    }
}

fn reads_f16_constant(profile: &Profile, model: &Model, op: &Op) -> bool {
    let is_f16_constant = |&value: &ValueId| {
        ops::is_fixed(model, value) && model[value].ty.storage() == Some(crate::ir::Scalar::F16)
    };
    profile.reads_f16_weights
        && op.name == ops::DEQUANTIZE
        && op.operands.first().is_some_and(is_f16_constant)
}

struct Case<'a> {
    profile: &'a Profile,
    graph: &'a Graph<'a>,
    model: &'a Model,
    op: &'a Op,
}

impl Case<'_> {
    fn operand(&self, index: usize) -> Option<&Type> {
        self.op.operands.get(index).map(|&value| &self.model[value].ty).filter(|ty| !ty.is_none())
    }

    fn shape(&self, index: usize) -> Option<&[i64]> {
        self.operand(index)?.shape()
    }

    fn result(&self) -> Option<&Type> {
        self.op.results.first().map(|&value| &self.model[value].ty)
    }

    fn is_constant(&self, index: usize) -> bool {
        let value = ops::origin(self.model, self.op.operands[index]);
        ops::is_fixed(self.model, value)
            || self
                .model
                .producer(value)
                .is_some_and(|op| reads_f16_constant(self.profile, self.model, op))
    }

    /// Such as `operand 1 (filter)`.
    fn named(&self, index: usize) -> String {
        match ops::builtin(&self.op.name).operands.get(index) {
            Some(operand) => format!("operand {index} ({})", operand.role),
            None => format!("operand {index}"),
        }
    }

    fn check_tensors(&self, rule: &Rule) -> Result<(), String> {
        let Profile { device, max_rank, types, .. } = self.profile;
        for (is_operand, values, more_types) in [
            (true, &self.op.operands, &rule.operand_types),
            (false, &self.op.results, &rule.result_types),
        ] {
            for (index, &value) in
                values.iter().enumerate().filter(|(_, value)| !self.model[**value].ty.is_none())
            {
                let (ty, place) = (&self.model[value].ty, || {
                    if is_operand { self.named(index) } else { format!("result {index}") }
                });
                let rank = ty.rank().unwrap_or(0);
                require!(
                    rank <= *max_rank,
                    "{} has rank {rank}; the {device} takes at most {max_rank}",
                    place()
                );
                // The runtime checks only the types of tensors that it allocates for each run.
                if !self.graph.is_known_early(value) {
                    let (element, allowed) = (ty.element_label(), types.iter().chain(more_types));
                    require!(
                        allowed.clone().any(|allowed| *allowed == element.as_str()),
                        "{} is {element}; the {device} takes {}",
                        place(),
                        either(allowed)
                    );
                }
            }
        }
        Ok(())
    }

    fn check(&self, requirement: &Requirement) -> Result<(), String> {
        let (device, count) = (&self.profile.device, self.op.operands.len());
        match requirement {
            Requirement::Operands(counts) => require!(
                counts.contains(&count),
                "it has {count} operands; the {device} takes {}",
                either(counts)
            ),
            Requirement::RuntimeOperands(least, most) => {
                let runtime = (0..count)
                    .filter(|&index| self.operand(index).is_some() && !self.is_constant(index))
                    .count();
                require!(
                    runtime >= *least,
                    "it has {runtime} operands that are not constant; the {device} needs {least}"
                );
                require!(
                    runtime <= *most,
                    "it has {runtime} operands that are not constant; the {device} takes at most {most}"
                );
            }
            &Requirement::Constant(index) => {
                require!(
                    self.operand(index).is_none() || self.is_constant(index),
                    "{} is computed at run time; the {device} needs a constant",
                    self.named(index)
                );
            }
            &Requirement::NotConstant(index) => {
                require!(
                    index >= count || !self.is_constant(index),
                    "{} is a constant, which the {device} does not take there",
                    self.named(index)
                );
            }
            Requirement::Rank(index, ranks) => {
                let rank = self.shape(*index).map(<[i64]>::len);
                require!(
                    rank.is_none_or(|rank| ranks.contains(&rank)),
                    "{} has rank {}; the {device} takes rank {}",
                    self.named(*index),
                    rank.unwrap_or(0),
                    either(ranks)
                );
            }
            Requirement::Shape(index, shapes) => {
                let fits = |shape: &[i64], pattern: &Vec<i64>| {
                    shape.len() == pattern.len()
                        && shape
                            .iter()
                            .zip(pattern)
                            .all(|(&size, &wanted)| wanted < 0 || size.abs() == wanted)
                };
                let label = |shape: &[i64]| {
                    Type::tensor(Some(shape), crate::ir::Scalar::F32.into()).shape_label()
                };
                if let Some(shape) = self.shape(*index) {
                    require!(
                        shapes.iter().any(|pattern| fits(shape, pattern)),
                        "{} has shape {}; the {device} takes {}",
                        self.named(*index),
                        label(shape),
                        either(shapes.iter().map(|shape| label(shape)))
                    );
                }
            }
            Requirement::OperandType(index, types) => {
                let element = self.operand(*index).map(Type::element_label);
                require!(
                    element
                        .as_ref()
                        .is_none_or(|element| types.iter().any(|allowed| allowed == element)),
                    "{} is {}; the {device} takes {}",
                    self.named(*index),
                    element.unwrap_or_default(),
                    either(types)
                );
            }
            Requirement::Converts(pairs) => {
                let [from, to] = [self.operand(0), self.result()]
                    .map(|ty| ty.map(Type::element_label).unwrap_or_default());
                require!(
                    pairs.contains(&format!("{from}>{to}")),
                    "the {device} cannot convert {from} to {to}"
                );
            }
            Requirement::Attribute(name, allowed) => {
                if let Some(attr) = self.op.attr(name) {
                    require!(
                        allowed.contains(&shown(attr)),
                        "`{name}` is {}; the {device} takes only {}",
                        shown(attr),
                        either(allowed)
                    );
                }
            }
            Requirement::AttributeNot(name, refused) => {
                if let Some(attr) = self.op.attr(name) {
                    require!(
                        shown(attr) != *refused,
                        "`{name}` is {}, which the {device} does not take",
                        shown(attr)
                    );
                }
            }
            Requirement::OnlyFeedsFloat(names) => {
                let reader =
                    self.op.results.first().and_then(|&result| self.graph.only_reader(result));
                let gives_floats = |op: &Op| {
                    op.results.first().is_some_and(|&result| self.model[result].ty.is_float())
                };
                let fits = reader.is_some_and(|op| {
                    names.iter().any(|name| name == ops::short_name(op)) && gives_floats(op)
                });
                require!(
                    fits,
                    "the {device} takes it only if one float {} alone reads its result",
                    either(names)
                );
            }
            Requirement::PrivateBool => {
                if self.operand(0).is_some_and(|ty| ty.element_label() == "bool")
                    && self.result().is_some_and(Type::is_float)
                {
                    let is_private = |value: ValueId| {
                        self.model[value].producer.is_some()
                            && self.graph.only_reader(value).is_some()
                    };
                    require!(
                        is_private(self.op.operands[0]) && is_private(self.op.results[0]),
                        "the {device} converts a bool to float only between two ops, each with no other reader"
                    );
                }
            }
            Requirement::SimpleBroadcast => return self.check_broadcast(),
            Requirement::SelectShapes => return self.check_select(),
            Requirement::DepthMultiplierFits => {
                if let (Some(&[.., input]), Some(&[.., output]), Some(multiplier)) = (
                    self.shape(0),
                    self.result().and_then(Type::shape),
                    self.op.int("depth_multiplier"),
                ) {
                    require!(
                        input < 0 || output < 0 || input.saturating_mul(multiplier) == output,
                        "`depth_multiplier` is {multiplier}, but {input} channels become {output}; the {device} needs them to agree"
                    );
                }
            }
        }
        Ok(())
    }

    fn check_broadcast(&self) -> Result<(), String> {
        let (Some(a), Some(b)) = (self.shape(0), self.shape(1)) else { return Ok(()) };
        // A dynamic dimension starts as 1.
        let sizes = |shape: &[i64]| shape.iter().map(|size| size.abs()).collect::<Vec<_>>();
        let (longer, shorter) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        if shorter.len() <= 1 || shorter.len() == longer.len() {
            return Ok(());
        }
        let is_simple = match (sizes(longer).as_slice(), sizes(shorter).as_slice()) {
            ([1, _, _, _], [_, _, _] | [1, 1]) => true,
            ([batch, _, _, channels], [rows, columns]) => (batch, channels) == (rows, columns),
            _ => false,
        };
        let label = |index| self.operand(index).map(Type::shape_label).unwrap_or_default();
        require!(
            is_simple,
            "the {} cannot broadcast {} with {}; give both the same rank",
            self.profile.device,
            label(0),
            label(1)
        );
        Ok(())
    }

    fn check_select(&self) -> Result<(), String> {
        let device = &self.profile.device;
        for (index, shape) in
            [1, 2].into_iter().filter_map(|index| Some((index, self.shape(index)?)))
        {
            let fits = matches!(shape, [] | [1])
                || self.result().and_then(Type::shape).is_none_or(|result| result == shape);
            require!(
                fits,
                "{} is neither a scalar nor shaped like the result, as the {device} needs",
                self.named(index)
            );
            require!(
                shape.len() != 2 || self.is_constant(index),
                "{} has rank 2, which the {device} takes only as a constant",
                self.named(index)
            );
        }
        Ok(())
    }
}

fn shown(attr: &Attr) -> String {
    attr.as_str()
        .map(str::to_owned)
        .or(attr.as_number().map(|number| (number as f32).to_string()))
        .unwrap_or_default()
}
