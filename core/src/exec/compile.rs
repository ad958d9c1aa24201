//! Turns a function, and those that it calls, into steps over numbered slots.

use super::call::{Node, Operands, Prepared};
use super::constant::Constants;
use super::edge::{self, Edge};
use super::kernels::{self, Kernel};
use super::likeness::Likeness;
use super::program::{Action, Options, Port, Program, Routine, Step, functions};
use super::{Data, Tensor};
use crate::diagnostic::Result;
use crate::ir::{BlockId, CALL, Model, OpId, ValueId};
use crate::{fail, ops};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Compiler<'m> {
    model: &'m Model,
    options: Options,
    /// The function or the op that the program is for.
    root: OpId,
    slots: FxHashMap<ValueId, usize>,
    /// The blocks of every routine but the first, in the order that they were first needed.
    blocks: Vec<BlockId>,
    routine_of: FxHashMap<BlockId, usize>,
    /// Found at the first call.
    callable: Option<FxHashMap<&'m str, OpId>>,
    /// Each op's number, as listings count them, and its function.
    places: FxHashMap<OpId, (usize, OpId)>,
}

impl<'m> Compiler<'m> {
    pub fn new(model: &'m Model, root: OpId, options: Options) -> Self {
        let (slots, routine_of, places) = Default::default();
        Self { model, options, root, slots, blocks: Vec::new(), routine_of, callable: None, places }
    }

    pub fn function(mut self, likeness: Option<&Likeness>) -> Result<Program> {
        let body = self.body(self.root)?;
        self.routine_of.insert(body, 0);
        let entry = self.block(body);
        let mut program = self.finish(entry, likeness);
        program.common_steps = likeness.map_or(0, |likeness| likeness.common_steps(&program));
        Ok(program)
    }

    pub fn op(mut self) -> Program {
        let (model, op) = (self.model, self.root);
        let inside = model.descendants(op, |_| true);
        let arguments = inside.iter().chain([&op]).flat_map(|&op| model[op].blocks());
        let mut known: FxHashSet<ValueId> =
            arguments.flat_map(|block| model[block].arguments.iter().copied()).collect();
        known.extend(inside.iter().flat_map(|&op| &model[op].results));
        let mut inputs = self.reads(op);
        inputs.retain(|&value| !self.is_preset(value) && known.insert(value));
        let entry = self.routine(&inputs, &[op], &model[op].results);
        self.finish(entry, None)
    }

    fn body(&mut self, function: OpId) -> Result<BlockId> {
        let model = self.model;
        let name = model[function].text("sym_name").unwrap_or_default();
        let body = match model[function].regions.first().map(Vec::as_slice) {
            Some(&[block]) => block,
            Some([_, _, ..]) => {
                fail!("function `{name}` has several blocks, which TFLite cannot run")
            }
            _ => fail!("function `{name}` has no body"),
        };
        if !self.routine_of.contains_key(&body) {
            let listed = model.descendants(function, |_| true).into_iter();
            let listed = listed.filter(|&op| !model[op].implicit).enumerate();
            self.places.extend(listed.map(|(number, op)| (op, (number, function))));
        }
        Ok(body)
    }

    fn number(&mut self, block: BlockId) -> usize {
        *self.routine_of.entry(block).or_insert_with(|| {
            self.blocks.push(block);
            self.blocks.len()
        })
    }

    fn callee(&mut self, name: &str) -> Result<usize> {
        let (model, root) = (self.model, self.root);
        let callable = self.callable.get_or_insert_with(|| {
            // A text of several modules repeats its functions' names.
            let holds_root = |&module: &OpId| model.descendants(module, |_| true).contains(&root);
            let module = model.documents.iter().map(|document| document.module).find(holds_root);
            let own = module.into_iter().flat_map(|module| model.children(module));
            let all = functions(model).chain(own.filter(|&op| model[op].is_function()));
            all.filter_map(|op| Some((model[op].text("sym_name")?, op))).collect()
        });
        let Some(&function) = callable.get(name) else { fail!("there is no function `{name}`") };
        let body = self.body(function)?;
        Ok(self.number(body))
    }

    /// It has a value before any op runs.
    fn is_preset(&self, value: ValueId) -> bool {
        self.model.producer(value).is_some_and(ops::is_constant)
            || ops::is_weight(self.model, value)
    }

    fn port(&mut self, value: ValueId) -> Port {
        let next = self.slots.len();
        Port { value, slot: *self.slots.entry(value).or_insert(next) }
    }

    /// Its operands, and those of the ops in its regions.
    fn reads(&self, op: OpId) -> Vec<ValueId> {
        let all = [op].into_iter().chain(self.model.descendants(op, |_| true));
        all.flat_map(|op| self.model[op].operands.iter().copied()).collect()
    }

    fn block(&mut self, block: BlockId) -> Routine {
        let (model, block) = (self.model, &self.model[block]);
        match block.ops.split_last() {
            Some((&last, ops)) if ops::is_terminator(&model[last]) => {
                self.routine(&block.arguments, ops, &model[last].operands)
            }
            _ => self.routine(&block.arguments, &block.ops, &[]),
        }
    }

    fn routine(&mut self, arguments: &[ValueId], ops: &[OpId], results: &[ValueId]) -> Routine {
        let model = self.model;
        // Slots are numbered in order of use, so programs that start alike number them alike.
        let ports = arguments.iter().map(|&v| (self.port(v), model[v].ty.clone())).collect();
        let is_work = |&op: &OpId| !model[op].results.first().is_some_and(|&r| self.is_preset(r));
        let ops: Vec<OpId> = ops.iter().copied().filter(is_work).collect();
        let mut steps: Vec<Step> = ops.iter().map(|&op| self.step(op)).collect();

        let made = ops.iter().flat_map(|&op| &model[op].results);
        let mut unread: FxHashSet<ValueId> = made.chain(arguments).copied().collect();
        let returned: Vec<ValueId> = results.iter().copied().filter(|r| unread.remove(r)).collect();
        for step in steps.iter_mut().rev() {
            let touched = self.reads(step.node.id).into_iter();
            let touched = touched.chain(step.results.iter().map(|(port, _)| port.value));
            step.frees = touched.filter(|v| unread.remove(v)).map(|v| self.port(v)).collect();
        }
        share_work(model, &mut steps);
        Routine {
            arguments: ports,
            results: results.iter().map(|&value| self.port(value)).collect(),
            frees: returned.into_iter().chain(unread).map(|value| self.port(value).slot).collect(),
            steps,
        }
    }

    fn step(&mut self, id: OpId) -> Step {
        let (model, op) = (self.model, &self.model[id]);
        let is_state = |&index: &usize| ops::is_state(model, op.operands[index]);
        let operands = op.operands.iter().map(|&v| (!model[v].ty.is_none()).then(|| self.port(v)));
        Step {
            operands: operands.collect(),
            results: op.results.iter().map(|&v| (self.port(v), Edge::of(&model[v].ty))).collect(),
            node: Node::new(model, id),
            label: self.label(id),
            offset: op.offset,
            is_implicit: op.implicit,
            action: self.action(id),
            state: (0..op.operands.len()).filter(is_state).collect(),
            frees: Vec::new(),
            share: 0.0,
        }
    }

    fn label(&self, id: OpId) -> String {
        let (model, name) = (self.model, &self.model[id].name);
        match self.places.get(&id) {
            Some(&(number, function)) if function == self.root => format!("op {number} ({name})"),
            Some(&(number, function)) => {
                let function = model[function].text("sym_name").unwrap_or_default();
                format!("op {number} ({name}) of `{function}`")
            }
            None => name.to_string(),
        }
    }

    fn action(&mut self, id: OpId) -> Result<Action> {
        let op = &self.model[id];
        if let Some(kernel) = kernels::find(&op.name) {
            return Ok(Action::Kernel(kernel, None));
        }
        let roles: &[&str] = match op.name.as_str() {
            CALL | "tfl.call" => &["callee"],
            "stablehlo.composite" => &["decomposition"],
            "tfl.call_once" => &["session_init_function"],
            "tf.If" => &["then_branch", "else_branch"],
            "tf.While" => &["cond", "body"],
            "tfl.if" | "tfl.while" | "tfl.control_node" | "stablehlo.while" | "stablehlo.case" => {
                &[]
            }
            ops::CUSTOM => {
                fail!("`{}` is a custom op, whose code is not in the model", ops::short_name(op))
            }
            _ => fail!("LiteLens cannot run this op"),
        };
        let mut routines: Vec<usize> = op.blocks().map(|block| self.number(block)).collect();
        for role in roles {
            let Some(name) = op.text(role) else { fail!("`{role}` is missing") };
            routines.push(self.callee(name)?);
        }
        Ok(match (op.name.as_str(), routines.as_slice()) {
            ("tfl.call_once", &[routine]) => Action::CallOnce(routine),
            ("tf.If" | "tfl.if", &[then, otherwise]) => Action::If([then, otherwise]),
            ("tf.While" | "tfl.while" | "stablehlo.while", &[condition, body]) => {
                Action::While { condition, body }
            }
            ("stablehlo.case", [_, ..]) => Action::Case(routines),
            (CALL | "tfl.call" | "stablehlo.composite" | "tfl.control_node", &[routine]) => {
                Action::Call(routine)
            }
            _ => fail!("it has the wrong number of regions"),
        })
    }

    fn finish(mut self, entry: Routine, likeness: Option<&Likeness>) -> Program {
        let inputs = entry.arguments.iter().map(|(port, _)| port.value).collect();
        let outputs = entry.results.iter().map(|port| port.value).collect();
        let mut routines = vec![entry];
        while let Some(&block) = self.blocks.get(routines.len() - 1) {
            routines.push(self.block(block));
        }

        let (model, options, constants) = (self.model, self.options, Constants::new(self.model));
        let decode = |value: ValueId| {
            let mut tensor = constants.decode(value)?;
            if options.fp16 && matches!(tensor.data(), Data::Float(_)) {
                edge::round_to_f16(tensor.floats_mut()?);
            }
            Ok(tensor)
        };
        routines.par_iter_mut().flat_map(|routine| &mut routine.steps).for_each(|step| {
            if let Ok(Action::Kernel(kernel, None)) = step.action {
                let prepared = prepare(model, step, kernel, likeness, &decode);
                step.action = prepared.map(|prepared| Action::Kernel(kernel, prepared));
            }
        });

        let read = routines.iter().flat_map(|routine| {
            let runnable = routine.steps.iter().filter(|step| step.action.is_ok());
            runnable.flat_map(|step| step.operands.iter().flatten()).chain(&routine.results)
        });
        let mut presets = vec![None; self.slots.len()];
        for port in read.filter(|port| self.is_preset(port.value)) {
            presets[port.slot] = Some(port.value);
        }
        let initial = presets.into_par_iter().map(|value| value.map(decode)).collect();
        Program { options, routines, initial, inputs, outputs, common_steps: 0 }
    }
}

/// Packs a step's weights if they are all constant. Only the packed form stays in memory.
fn prepare(
    model: &Model,
    step: &mut Step,
    kernel: Kernel,
    likeness: Option<&Likeness>,
    decode: &dyn Fn(ValueId) -> Result<Tensor>,
) -> Result<Option<Prepared>> {
    let Some(preparation) = kernel.preparation else { return Ok(None) };
    let weights = step.operands.iter().enumerate().filter(|(at, _)| (preparation.reads)(*at));
    let weights: Vec<(usize, ValueId)> =
        weights.filter_map(|(index, port)| Some((index, (*port)?.value))).collect();
    if !weights.iter().all(|&(_, value)| ops::is_weight(model, value)) {
        return Ok(None);
    }
    weights.iter().for_each(|&(index, _)| step.operands[index] = None);
    if let Some(shared) = likeness.and_then(|likeness| likeness.prepared(step)) {
        return Ok(Some(shared));
    }
    let mut tensors = vec![None; step.operands.len()];
    for (index, value) in weights {
        tensors[index] = Some(decode(value)?);
    }
    (preparation.run)(&Operands { node: &step.node, tensors }).map(Some)
}

fn share_work(model: &Model, steps: &mut [Step]) {
    let mut done = 0.0;
    for step in &mut *steps {
        let size = step.node.result_types.first().and_then(|ty| ty.element_count());
        let products = ops::multiply_accumulates(model, &model[step.node.id]);
        done += products.max(size.unwrap_or(0)) as f32 + 1.0;
        step.share = done;
    }
    steps.iter_mut().for_each(|step| step.share /= done);
}
