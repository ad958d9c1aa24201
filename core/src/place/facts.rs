//! What a requirement can ask of an op, and how a reason words the answer.

use super::graph::Graph;
use super::requirement::{Atom, Fact, Subject, Term};
use crate::ir::{Granularity, Name, Op, Type, ValueId};
use crate::{format, ops};
use std::fmt;

/// `min`, `max` and `last` are for axes, sizes and paddings, so no weight is ever read for them.
const MOST_READ_ELEMENTS: u64 = 128;

#[derive(PartialEq)]
pub enum Answer {
    Number(f64),
    Text(Name),
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => f.write_str(&format::number(*number)),
            Self::Text(text) => f.write_str(text),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub graph: &'a Graph<'a>,
    pub op: &'a Op,
    /// What `ins`, `outs` or `tensors` stands for.
    pub each: Subject,
}

impl Case<'_> {
    /// None where the op or the file does not say.
    pub fn term(&self, term: &Term) -> Option<Answer> {
        if let [(_, atom)] = term.as_slice() {
            return self.atom(atom);
        }
        let mut total = 0.0;
        for (operator, atom) in term {
            let Answer::Number(number) = self.atom(atom)? else { return None };
            total = match operator {
                '+' => total + number,
                '-' => total - number,
                '*' => total * number,
                '/' => total / number,
                _ => total - (total / number).floor() * number,
            };
        }
        Some(Answer::Number(total))
    }

    pub fn atom(&self, atom: &Atom) -> Option<Answer> {
        let count = |count: usize| Some(Answer::Number(count as f64));
        match atom {
            Atom::Number(number) => Some(Answer::Number(*number)),
            Atom::Word(word) => Some(Answer::Text(word.into())),
            Atom::Attribute(name) => {
                let attr = self.op.attr(name)?;
                let text = || Some(Answer::Text(attr.as_str()?.into()));
                attr.as_number().map(Answer::Number).or_else(text)
            }
            Atom::Operands => count(self.op.operands.len()),
            Atom::Results => count(self.op.results.len()),
            Atom::RuntimeOperands => {
                let is_computed = |&&value: &&ValueId| {
                    !self.graph.model[value].ty.is_none() && !self.graph.is_constant(value)
                };
                count(self.op.operands.iter().filter(is_computed).count())
            }
            &Atom::Tensor(subject, Fact::Name) => Some(Answer::Text(self.name(subject).into())),
            &Atom::Tensor(subject, Fact::Present) => count(self.value(subject).is_some().into()),
            &Atom::Tensor(subject, fact) => self.tensor_fact(self.value(subject)?, fact),
        }
    }

    fn resolve(&self, subject: Subject) -> Subject {
        let rank = |index| self.graph.model[self.value(Subject::Operand(index))?].ty.rank();
        match subject {
            Subject::Each(_) => self.each,
            Subject::Longer => Subject::Operand((rank(0) < rank(1)).into()),
            Subject::Shorter => Subject::Operand((rank(0) >= rank(1)).into()),
            _ => subject,
        }
    }

    pub fn value(&self, subject: Subject) -> Option<ValueId> {
        let value = match self.resolve(subject) {
            Subject::Operand(index) => self.op.operands.get(index),
            Subject::Result(index) => self.op.results.get(index),
            _ => None,
        };
        value.copied().filter(|&value| !self.graph.model[value].ty.is_none())
    }

    fn tensor_fact(&self, value: ValueId, fact: Fact) -> Option<Answer> {
        let model = self.graph.model;
        let ty = &model[value].ty;
        let scales = || {
            let scales = ty.quantized()?.scales.as_ref();
            self.graph.is_particular.set(true);
            scales
        };
        let text = |text: Name| Some(Answer::Text(text));
        // A dynamic dimension starts as 1.
        let sizes = || Some(ty.shape()?.iter().map(|size| size.unsigned_abs()));
        let number = match fact {
            Fact::Name | Fact::Present => return None,
            Fact::Constant => u8::from(self.graph.is_constant(value)).into(),
            Fact::Input => u8::from(model[value].producer.is_none()).into(),
            Fact::Sparse => u8::from(model.producer(value)?.attr("s_param").is_some()).into(),
            Fact::Ranked => u8::from(ty.rank().is_some()).into(),
            Fact::Type => return text(ty.element_label()),
            Fact::Shape => return text(ty.shape().map(|_| ty.shape_label())?.into()),
            Fact::Rank => ty.rank()? as f64,
            Fact::Dim(axis) if axis < 0 => sizes()?.nth_back(!axis as usize)? as f64,
            Fact::Dim(axis) => sizes()?.nth(axis as usize)? as f64,
            Fact::SmallestDim => sizes()?.min()? as f64,
            Fact::DynamicDims => {
                ty.shape()?.iter().skip(1).filter(|&&size| size < 0).count() as f64
            }
            Fact::Elements => sizes()?.fold(1, u64::saturating_mul) as f64,
            Fact::Scales => return text(Name::new_static(granularity(model, value))),
            Fact::Scale => *scales()?.scales.first()?,
            Fact::ZeroPoint => {
                *scales()?.zero_points.iter().max_by_key(|z| z.unsigned_abs())? as f64
            }
            Fact::Axis => match scales().filter(|scales| scales.scales.len() > 1)?.granularity {
                Granularity::Axis(axis) => axis as f64,
                _ => return None,
            },
            Fact::Block => block_size(model, value)? as f64,
            Fact::Min | Fact::Max | Fact::Last => {
                self.graph.is_particular.set(true);
                let constant = ops::constant(model, ops::origin(model, value))?;
                let count = Some(constant.count()).filter(|&count| count <= MOST_READ_ELEMENTS)?;
                let pick = match fact {
                    Fact::Min => f64::min,
                    Fact::Max => f64::max,
                    _ => |_, last| last,
                };
                constant.numbers(0, count).ok()?.into_iter().reduce(pick)?
            }
            Fact::Readers => self.graph.readers(value).0.into(),
            Fact::Reader => return text(ops::short_name(self.graph.readers(value).1?).into()),
            Fact::ReaderType => {
                let result = *self.graph.readers(value).1?.results.first()?;
                return text(Type::element_label(&model[result].ty));
            }
        };
        Some(Answer::Number(number))
    }

    /// Such as `operand 1 (filter)`.
    pub fn name(&self, subject: Subject) -> String {
        match self.resolve(subject) {
            Subject::Operand(index) => match ops::builtin(&self.op.name).operands.get(index) {
                Some(operand) => format!("operand {index} ({})", operand.role),
                None => format!("operand {index}"),
            },
            Subject::Result(index) => format!("result {index}"),
            _ => String::new(),
        }
    }

    /// A clause that gives a term's value, such as `result 0 has rank 5`.
    pub fn describe(&self, term: &Term) -> String {
        let answer = self.term(term).map_or("unknown".into(), |answer| answer.to_string());
        let (subject, fact) = match term.as_slice() {
            &[(_, Atom::Tensor(subject, fact))] => (self.name(subject), fact),
            [(_, Atom::Attribute(name))] => return format!("`{name}` is {answer}"),
            [(_, Atom::Operands)] => return format!("it has {answer} operands"),
            [(_, Atom::Results)] => return format!("it has {answer} results"),
            [(_, Atom::RuntimeOperands)] => {
                return format!("it has {answer} operands that are not constant");
            }
            _ => {
                let clauses = term.iter().filter(|(_, atom)| !matches!(atom, Atom::Number(_)));
                let clauses = clauses.map(|part| self.describe(&vec![part.clone()]));
                return format!(
                    "{}, which gives {answer}",
                    clauses.collect::<Vec<_>>().join(" and ")
                );
            }
        };
        let flag = |yes, no| if answer == "1" { yes } else { no };
        let clause = match fact {
            Fact::Present => flag("is given", "is left out"),
            Fact::Constant => flag("is a constant", "is computed at run time"),
            Fact::Input => flag("is an input of the graph", "comes from an op"),
            Fact::Ranked => flag("has a shape in the file", "has no shape in the file"),
            Fact::Sparse => flag("is sparse", "is dense"),
            Fact::Type | Fact::Name => "is #",
            Fact::Rank => "has rank #",
            Fact::Shape => "has shape #",
            Fact::Dim(axis) => return format!("dimension {axis} of {subject} is {answer}"),
            Fact::SmallestDim => "has a dimension of #",
            Fact::DynamicDims => "has # dynamic dimensions after the first",
            Fact::Elements => "has # elements",
            Fact::Scales if answer == "none" => "has no scale",
            Fact::Scales => "has # scales",
            Fact::Scale => "has scale #",
            Fact::ZeroPoint => "has zero point #",
            Fact::Axis => "has its scales on axis #",
            Fact::Block => "has blocks of #",
            Fact::Min | Fact::Max => "holds #",
            Fact::Last => "ends in #",
            Fact::Readers => "has # readers",
            Fact::Reader => "is read by `#`",
            Fact::ReaderType => "is read by an op that gives #",
        };
        format!("{subject} {}", clause.replace('#', &answer))
    }
}

fn granularity(model: &crate::ir::Model, value: ValueId) -> &'static str {
    match model[value].ty.quantized().and_then(|quantized| quantized.scales.as_ref()) {
        _ if block_size(model, value).is_some() => "per_block",
        Some(scales) if scales.scales.len() > 1 => "per_axis",
        Some(_) => "per_tensor",
        None => "none",
    }
}

fn block_size(model: &crate::ir::Model, value: ValueId) -> Option<i64> {
    match model[value].ty.quantized()?.scales.as_ref().map(|scales| &scales.granularity) {
        Some(Granularity::Blocks { sizes, .. }) => sizes.iter().map(|(_, size)| *size).max(),
        Some(_) => None,
        None => crate::tflite::blockwise(&model[value]).map(|blockwise| blockwise.size as i64),
    }
}
