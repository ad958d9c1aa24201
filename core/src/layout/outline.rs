//! What a function's picture holds: a tree of units, and the links between them.

use super::scene::NONE;
use crate::ir::{Model, Name, OpId, ValueId};
use crate::ops;

pub const ROOT: u32 = 0;

pub struct Outline {
    pub units: Vec<Unit>,
    pub links: Vec<Link>,
    /// By op. A folded op has the unit of its first reader.
    unit_of: Vec<u32>,
    /// By op: constants and the ops that decode them, which are rows in their readers.
    is_folded: Vec<bool>,
}

pub struct Unit {
    pub kind: UnitKind,
    pub parent: u32,
    pub children: Vec<u32>,
}

pub enum UnitKind {
    /// With children, an op with regions.
    Op(OpId),
    Input(ValueId),
    Output(ValueId),
    /// One of several regions of an op.
    Region(Name),
    /// A name scope or a partition.
    Group(Name),
}

#[derive(Clone, Copy)]
pub struct Link {
    pub from: u32,
    pub to: u32,
    /// None for a branch that passes no value.
    pub value: Option<ValueId>,
    /// It closes a loop.
    pub is_back: bool,
}

struct Builder<'m> {
    model: &'m Model,
    outline: Outline,
    /// By value.
    unit_of_value: Vec<u32>,
    /// Each with the unit that reads it.
    reads: Vec<(ValueId, u32)>,
}

impl Outline {
    /// `all` is every op in the function.
    pub fn new(model: &Model, function: OpId, all: &[OpId]) -> Self {
        let root =
            Unit { kind: UnitKind::Group(Name::default()), parent: NONE, children: Vec::new() };
        let outline = Self {
            units: vec![root],
            links: Vec::new(),
            unit_of: vec![NONE; model.ops.len()],
            is_folded: folded_ops(model, all),
        };
        let mut builder = Builder {
            model,
            outline,
            unit_of_value: vec![NONE; model.values.len()],
            reads: Vec::new(),
        };
        builder.outline.units.reserve(all.len());
        for region in &model[function].regions {
            builder.add_region(function, region, ROOT);
        }
        builder.link_values();
        builder.link_branches(all);
        builder.outline
    }

    pub fn unit_of(&self, op: OpId) -> Option<u32> {
        Some(self.unit_of[op.index()]).filter(|&unit| unit != NONE)
    }

    pub fn is_folded(&self, op: OpId) -> bool {
        self.is_folded[op.index()]
    }

    pub fn add(&mut self, kind: UnitKind, parent: u32) -> u32 {
        let unit = self.units.len() as u32;
        self.units.push(Unit { kind, parent, children: Vec::new() });
        self.units[parent as usize].children.push(unit);
        unit
    }

    /// The unit, then each one around it but the root.
    pub fn ancestry(&self, unit: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(unit), |&unit| Some(self.units[unit as usize].parent))
            .take_while(|&unit| unit != ROOT)
    }

    /// Fills each path with its unit's ancestry, up to two units that have the same parent.
    /// False if one unit holds the other.
    pub fn paths_apart(&self, ends: [u32; 2], paths: &mut [Vec<u32>; 2]) -> bool {
        let siblings = self.units[ends[0] as usize].parent == self.units[ends[1] as usize].parent;
        for (path, end) in paths.iter_mut().zip(ends) {
            path.clear();
            path.extend(self.ancestry(end).take(if siblings { 1 } else { usize::MAX }));
        }
        while !siblings && !paths[0].is_empty() && paths[0].last() == paths[1].last() {
            paths.iter_mut().for_each(|path| _ = path.pop());
        }
        paths.iter().all(|path| !path.is_empty())
    }
}

/// Weights that only ordinary ops read.
fn folded_ops(model: &Model, all: &[OpId]) -> Vec<bool> {
    let is_weight = |op: OpId| {
        matches!(*model[op].results, [result] if ops::stored_weight(model, result).is_some())
            && !ops::is_transparent(model, op)
    };
    let [mut hidden, mut read, mut shown] = [(); 3].map(|()| vec![false; model.ops.len()]);
    let mark = |marks: &mut [bool], op: Option<OpId>| {
        op.into_iter().for_each(|op| marks[op.index()] = true)
    };
    for &id in all {
        let op = &model[id];
        // An op comes before those inside it.
        mark(
            &mut hidden,
            ops::passes_through(model, id).then(|| model.children(id).next_back()).flatten(),
        );
        mark(&mut shown, ops::wrapped(model, id).filter(|_| !op.operands.is_empty()));
        read[id.index()] |= op.implicit && ops::is_constant(op);
        for &operand in
            op.operands.iter().filter(|_| !(hidden[id.index()] && ops::is_terminator(op)))
        {
            let origin = ops::source(model, operand);
            let Some(producer) = model[origin].producer else { continue };
            if model[operand].ty.is_control() {
                mark(&mut shown, ops::wrapped(model, producer));
            } else if is_weight(producer) {
                let is_row = !ops::is_terminator(op) && origin == ops::origin(model, operand);
                mark(if is_row { &mut read } else { &mut shown }, Some(producer));
            }
        }
    }
    read.iter_mut().zip(shown).for_each(|(is_read, is_shown)| *is_read &= !is_shown);
    read
}

impl Builder<'_> {
    fn add_region(&mut self, owner: OpId, region: &[crate::ir::BlockId], parent: u32) {
        for &block in region {
            for &argument in &self.model[block].arguments {
                self.unit_of_value[argument.index()] =
                    self.outline.add(UnitKind::Input(argument), parent);
            }
            for &op in &self.model[block].ops {
                self.add_op(owner, op, parent);
            }
        }
    }

    fn add_op(&mut self, owner: OpId, id: OpId, parent: u32) {
        let (model, op) = (self.model, &self.model[id]);
        if self.outline.is_folded(id) || op.is_function() || op.name == crate::ir::MODULE {
            return;
        }
        if ops::is_terminator(op) {
            for &operand in op.operands.iter().filter(|&&operand| {
                !ops::passes_through(model, owner) && !model[operand].ty.is_control()
            }) {
                let unit = self.outline.add(UnitKind::Output(operand), parent);
                self.outline.unit_of[id.index()] = self.outline.unit_of(id).unwrap_or(unit);
                self.reads.push((operand, unit));
            }
            return;
        }
        let unit = if ops::is_transparent(model, id) {
            op.regions.iter().for_each(|region| self.add_region(id, region, parent));
            let Some(unit) = ops::wrapped(model, id).and_then(|inner| self.outline.unit_of(inner))
            else {
                return;
            };
            unit
        } else {
            let unit = self.outline.add(UnitKind::Op(id), parent);
            let regions = op
                .regions
                .iter()
                .enumerate()
                .filter(|(_, region)| ops::forwarded_callee(model, region).is_none());
            for (index, region) in regions {
                let label = || UnitKind::Region(ops::region_name(op, index));
                let parent =
                    if op.regions.len() == 1 { unit } else { self.outline.add(label(), unit) };
                self.add_region(id, region, parent);
            }
            unit
        };
        self.outline.unit_of[id.index()] = unit;
        op.results.iter().for_each(|result| self.unit_of_value[result.index()] = unit);
        self.reads.extend(op.operands.iter().map(|&operand| (operand, unit)));
    }

    fn link_values(&mut self) {
        let model = self.model;
        for (operand, to) in std::mem::take(&mut self.reads) {
            let value = ops::source(model, operand);
            let mut folded = model[value].producer.filter(|&op| self.outline.is_folded(op));
            if folded.is_some() {
                while let Some(op) = folded.filter(|&op| self.outline.unit_of(op).is_none()) {
                    self.outline.unit_of[op.index()] = to;
                    folded = model[op]
                        .operands
                        .first()
                        .and_then(|&stored| model[ops::origin(model, stored)].producer);
                }
                continue;
            }
            // A value that nothing defines is shown as an input.
            if self.unit_of_value[value.index()] == NONE {
                self.unit_of_value[value.index()] = self.outline.add(UnitKind::Input(value), ROOT);
            }
            let from = self.unit_of_value[value.index()];
            let is_back = ops::closes_loop(model, value);
            let (from, to) = if is_back { (to, from) } else { (from, to) };
            self.outline.links.push(Link { from, to, value: Some(value), is_back });
        }
    }

    fn link_branches(&mut self, all: &[OpId]) {
        let model = self.model;
        let branches =
            all.iter().flat_map(|&op| model[op].successors.iter().map(move |&to| (op, to)));
        for (op, block) in branches {
            let Some(from) = self.outline.unit_of(op) else { continue };
            let arguments = model[block]
                .arguments
                .iter()
                .map(|&argument| (self.unit_of_value[argument.index()], Some(argument)))
                .filter(|&(unit, _)| unit != NONE);
            let first = model[block]
                .ops
                .iter()
                .filter(|&&op| !self.outline.is_folded(op))
                .find_map(|&op| self.outline.unit_of(op));
            let first =
                first.filter(|_| model[block].arguments.is_empty()).map(|unit| (unit, None));
            self.outline.links.extend(arguments.chain(first).map(|(to, value)| Link {
                from,
                to,
                value,
                is_back: false,
            }));
        }
    }
}
