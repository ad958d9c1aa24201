//! A function that is ready to run, any number of times and on any number of threads.

use super::call::{Node, Prepared};
use super::compile::Compiler;
use super::edge::Edge;
use super::kernels::Kernel;
use super::likeness::Likeness;
use super::{Session, Tensor};
use crate::diagnostic::Result;
use crate::ir::{Model, OpId, Type, ValueId};
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    /// Rounds weights and every float result to f16, as a GPU holds them.
    pub fp16: bool,
}

pub struct Program {
    pub(super) options: Options,
    /// The first is the entry.
    pub(super) routines: Vec<Routine>,
    /// What each slot holds before a run: constants, and the start of each op's state.
    pub(super) initial: Vec<Held>,
    pub(super) inputs: Vec<ValueId>,
    pub(super) outputs: Vec<ValueId>,
    pub(super) common_steps: usize,
}

/// An error stands in for a tensor that could not be computed, and passes to all that need it.
pub(super) type Held = Option<Result<Tensor>>;

/// A block.
#[derive(Default)]
pub(super) struct Routine {
    pub arguments: Vec<(Port, Type)>,
    pub steps: Vec<Step>,
    pub results: Vec<Port>,
    /// The slots that are still in use at its end.
    pub frees: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Port {
    pub value: ValueId,
    pub slot: usize,
}

pub(super) struct Step {
    pub node: Node,
    /// Names the op in errors.
    pub label: String,
    pub offset: Option<usize>,
    pub is_implicit: bool,
    pub action: Result<Action>,
    /// None where an operand is left out, or is a weight that has been prepared.
    pub operands: Vec<Option<Port>>,
    pub results: Vec<(Port, Edge)>,
    /// The values that no later step reads.
    pub frees: Vec<Port>,
    /// The operands that keep what the op writes to them.
    pub state: Vec<usize>,
    /// The share of its routine's work that is done after it.
    pub share: f32,
}

impl Step {
    /// The slots of its results and its state.
    pub fn written(&self) -> impl Iterator<Item = usize> {
        let state = self.state.iter().filter_map(|&index| self.operands[index]);
        self.results.iter().map(|(port, _)| *port).chain(state).map(|port| port.slot)
    }
}

/// Numbers are routines.
pub(super) enum Action {
    Kernel(Kernel, Option<Prepared>),
    Call(usize),
    CallOnce(usize),
    /// Operand 0 chooses. The others are the arguments.
    If([usize; 2]),
    Case(Vec<usize>),
    While {
        condition: usize,
        body: usize,
    },
}

impl Program {
    /// Decodes and packs the weights. An op that cannot run is no error until a run needs it.
    pub fn new(model: &Model, function: OpId, options: Options) -> Result<Self> {
        Compiler::new(model, function, options).function(None)
    }

    /// For `model`, which differs in a few ops from this program's own. The two programs share
    /// the weights of the other ops.
    pub fn like(
        &self,
        own: &Model,
        model: &Model,
        function: OpId,
        options: Options,
    ) -> Result<Self> {
        let likeness = (options == self.options).then(|| Likeness::new(model, own, self));
        Compiler::new(model, function, options).function(likeness.as_ref())
    }

    /// How many steps at its start are those of the program that it is [like](Self::like). A
    /// [`Pause`](super::Pause) among them suits both.
    pub fn common_steps(&self) -> usize {
        self.common_steps
    }

    /// One op alone. Its inputs are the distinct values that it reads, but for constants.
    pub fn of_op(model: &Model, op: OpId, options: Options) -> Result<Self> {
        Ok(Compiler::new(model, op, options).op())
    }

    pub fn inputs(&self) -> &[ValueId] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[ValueId] {
        &self.outputs
    }

    pub fn session(&self) -> Session<'_> {
        Session::new(self)
    }

    /// The computed operands of the function's ops that can never run, such as custom ones.
    pub fn stranded(&self) -> Vec<ValueId> {
        let steps = self.routines[0].steps.iter().filter(|step| step.action.is_err());
        let read: FxHashSet<ValueId> =
            steps.flat_map(|step| step.operands.iter().flatten()).map(|port| port.value).collect();
        let computed = self.routines[0].steps.iter().flat_map(|step| &step.results);
        computed.map(|(port, _)| port.value).filter(|value| read.contains(value)).collect()
    }
}

pub(super) fn functions(model: &Model) -> impl Iterator<Item = OpId> {
    let modules = model.documents.iter().map(|document| document.module);
    let members = modules.flat_map(|module| model.descendants(module, |op| !op.is_function()));
    members.filter(|&op| model[op].is_function())
}
