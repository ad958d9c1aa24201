//! Runs a program's steps, and keeps the state that lasts from one run to the next.

use super::call::{Call, Operands, Prepared};
use super::edge::{self, Edge};
use super::kernels::{Kernel, Table};
use super::pool::Pool;
use super::program::{Action, Held, Port, Program, Step};
use super::{Data, Tensor};
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::ir::{Name, OpId, Type, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Sees a run as it goes. `()` sees nothing, and a closure is [`Observer::value`].
pub trait Observer {
    /// Each block argument and op result after its rounding, and an op's state after the op. Not
    /// constants, nor the weights that are decoded from them. The run goes on with what this leaves.
    fn value(&mut self, _value: ValueId, _tensor: &mut Tensor) {}

    /// What an LSTM computes inside, at each time step.
    fn inner(&mut self, _op: OpId, _part: Inner, _values: &[f32]) {}

    /// After each op, in loops too, with the share of the run that is done. An error cancels it.
    fn progress(&mut self, _share: f32) -> Result<()> {
        Ok(())
    }
}

impl Observer for () {}

impl<F: FnMut(ValueId, &mut Tensor)> Observer for F {
    fn value(&mut self, value: ValueId, tensor: &mut Tensor) {
        self(value, tensor)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inner {
    /// The sum for the input, forget, cell or output gate (0 to 3), before layer normalization.
    Gate(usize),
    /// Before the projection.
    Hidden,
    Cell,
}

pub struct Outcome {
    /// An output that needs an op that failed has that op's error.
    pub outputs: Vec<Result<Tensor>>,
    /// The ops that could not run though they had their operands, each once.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub op: OpId,
    pub error: Error,
}

/// State that ops reach through handles.
#[derive(Clone, Default)]
pub struct Resources {
    /// A handle is the position of a variable's name.
    pub handles: FxHashMap<(Name, Name), i64>,
    pub variables: FxHashMap<i64, Tensor>,
    pub tables: FxHashMap<i64, Table>,
    /// Why an op that writes a resource did not run. No resource can be trusted after that.
    pub fault: Option<Error>,
    /// The `call_once` ops that have run.
    pub called: FxHashSet<OpId>,
}

/// One thread's runs of a program. State carries over between them until [`Session::reset`].
#[derive(Clone)]
pub struct Session<'p> {
    pub(super) program: &'p Program,
    pub(super) slots: Vec<Held>,
    pool: Pool,
    pub(super) resources: Resources,
    pub(super) this_run: Run,
    /// The errors that already name their op, and so pass unchanged through later ones.
    blamed: FxHashSet<String>,
}

#[derive(Clone, Default)]
pub(super) struct Run {
    /// The routines that have been entered and not left.
    pub stack: Vec<usize>,
    pub calls: u64,
    /// Of the function itself: how many steps a pause has passed.
    pub steps: usize,
    share: f32,
    failures: Vec<Failure>,
    failed: FxHashSet<OpId>,
    /// Ends the run, where the error of an op only passes to its results.
    pub fatal: Option<Error>,
}

impl<'p> Session<'p> {
    pub(super) fn new(program: &'p Program) -> Self {
        let (pool, resources, this_run, blamed) = Default::default();
        Self { program, slots: program.initial.clone(), pool, resources, this_run, blamed }
    }

    /// Forgets variables and recurrent state.
    pub fn reset(&mut self) {
        self.slots.clone_from(&self.program.initial);
        self.resources = Resources::default();
    }

    /// Fails if any output cannot be computed.
    pub fn run(&mut self, inputs: &[Tensor], observer: &mut dyn Observer) -> Result<Vec<Tensor>> {
        self.run_partly(inputs, observer)?.outputs.into_iter().collect()
    }

    /// Runs all that does not depend on a custom, unknown or malformed op.
    pub fn run_partly(
        &mut self,
        inputs: &[Tensor],
        observer: &mut dyn Observer,
    ) -> Result<Outcome> {
        self.start(inputs, observer)?;
        self.finish(observer)
    }

    /// The first half of [`Self::run_partly`], which runs no op.
    pub fn start(&mut self, inputs: &[Tensor], observer: &mut dyn Observer) -> Result<()> {
        self.this_run = Run { stack: vec![0], ..Run::default() };
        self.bind(0, inputs.to_vec(), observer)
    }

    /// Runs the steps that are left.
    pub fn finish(&mut self, observer: &mut dyn Observer) -> Result<Outcome> {
        let outputs = self.steps(0, self.this_run.steps, observer)?;
        Ok(Outcome { outputs, failures: std::mem::take(&mut self.this_run.failures) })
    }

    pub(super) fn bind(
        &mut self,
        routine: usize,
        tensors: Vec<Tensor>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let arguments = &self.program.routines[routine].arguments;
        if tensors.len() != arguments.len() {
            fail!("expected {} inputs, not {}", arguments.len(), tensors.len());
        }
        for (index, ((port, ty), tensor)) in arguments.iter().zip(tensors).enumerate() {
            let tensor = self.fit(tensor, ty).map_err(|e| e.within(format_args!("input {index}")));
            self.define(*port, tensor?, observer);
        }
        Ok(())
    }

    fn fit(&self, tensor: Tensor, ty: &Type) -> Result<Tensor> {
        let mut tensor = tensor.conform(ty)?;
        if self.program.options.fp16 && matches!(tensor.data(), Data::Float(_)) {
            edge::round_to_f16(tensor.floats_mut()?);
        }
        Ok(tensor)
    }

    fn define(&mut self, port: Port, mut tensor: Tensor, observer: &mut dyn Observer) {
        observer.value(port.value, &mut tensor);
        self.slots[port.slot] = Some(Ok(tensor));
    }

    fn read(&self, port: Port) -> Result<Tensor> {
        let unset = || Err(Error::new("a tensor is read before any op writes it"));
        self.slots[port.slot].clone().unwrap_or_else(unset)
    }

    fn free(&mut self, slot: usize) {
        if let Some(Ok(tensor)) = self.slots[slot].take() {
            self.pool.recycle(tensor);
        }
    }

    /// Runs a routine whose arguments are bound. It fails only if the whole run must end.
    pub(super) fn steps(
        &mut self,
        routine: usize,
        first: usize,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Result<Tensor>>> {
        let routine = &self.program.routines[routine];
        self.run_steps(&routine.steps[first..], observer)?;
        let results = routine.results.iter().map(|&port| self.read(port)).collect();
        routine.frees.iter().for_each(|&slot| self.free(slot));
        Ok(results)
    }

    pub(super) fn run_steps(
        &mut self,
        steps: &'p [Step],
        observer: &mut dyn Observer,
    ) -> Result<()> {
        for step in steps {
            if let Err(error) = self.step(step, observer) {
                let error = self.blame(step, error);
                if let Some(fatal) = &self.this_run.fatal {
                    return Err(fatal.clone());
                }
                if step.results.is_empty() {
                    self.resources.fault.get_or_insert(error.clone());
                }
                step.written().for_each(|slot| self.slots[slot] = Some(Err(error.clone())));
            }
            step.frees.iter().for_each(|port| self.free(port.slot));
            if self.this_run.stack.len() == 1 {
                self.this_run.share = step.share;
            }
            if let Err(error) = observer.progress(self.this_run.share) {
                return Err(self.this_run.fatal.insert(error).clone());
            }
        }
        Ok(())
    }

    /// Names the op in an error of its own, and notes that it failed.
    pub(super) fn blame(&mut self, step: &Step, error: Error) -> Error {
        if self.this_run.fatal.is_some() || self.blamed.contains(&error.to_string()) {
            return error;
        }
        let error = error.within(&step.label).at(step.offset);
        self.blamed.insert(error.to_string());
        if self.this_run.failed.insert(step.node.id) {
            self.this_run.failures.push(Failure { op: step.node.id, error: error.clone() });
        }
        error
    }

    fn step(&mut self, step: &'p Step, observer: &mut dyn Observer) -> Result<()> {
        let action = step.action.as_ref().map_err(Error::clone)?;
        let tensors = step.operands.iter().map(|port| port.map(|port| self.read(port)).transpose());
        let operands = Operands { node: &step.node, tensors: tensors.collect::<Result<_>>()? };
        let results = match action {
            Action::Kernel(kernel, prepared) => {
                // A kernel that holds the only reference to an operand can write over it.
                step.frees.iter().for_each(|port| self.slots[port.slot] = None);
                self.kernel(step, kernel, prepared.as_ref(), operands, observer)?
            }
            _ => self.control(step, action, operands, observer)?,
        };
        let ports = step.results.iter().enumerate();
        let ports = ports.filter(|(_, (_, edge))| !matches!(edge, Edge::Control));
        if results.len() != ports.clone().count() {
            fail!("it computes {} results, but has {}", results.len(), ports.count());
        }
        for ((index, &(port, edge)), mut tensor) in ports.zip(results) {
            let is_plain = matches!(tensor.data(), Data::Float(_)) && !self.program.options.fp16;
            match edge {
                Edge::Keep if is_plain => {}
                Edge::Round(grid) if is_plain => grid.round(tensor.floats_mut()?),
                _ => tensor = self.fit(tensor, &step.node.result_types[index])?,
            }
            self.define(port, tensor, observer);
        }
        Ok(())
    }

    fn kernel(
        &mut self,
        step: &Step,
        kernel: &Kernel,
        prepared: Option<&Prepared>,
        operands: Operands,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>> {
        let fresh = match (prepared, kernel.preparation) {
            (None, Some(preparation)) => Some((preparation.run)(&operands)?),
            _ => None,
        };
        let (prepared, pool, resources) =
            (prepared.or(fresh.as_ref()), &mut self.pool, &mut self.resources);
        let mut call = Call { operands, prepared, pool, resources, observer, updates: Vec::new() };
        let results = kernel.run(&mut call)?;
        let Call { operands: Operands { tensors, .. }, updates, .. } = call;
        tensors.into_iter().flatten().for_each(|tensor| self.pool.recycle(tensor));
        for (index, tensor) in updates.into_iter().filter(|(index, _)| step.state.contains(index)) {
            if let Some(port) = step.operands[index] {
                self.define(port, self.fit(tensor, &step.node.operand_types[index])?, observer);
            }
        }
        Ok(results)
    }
}
