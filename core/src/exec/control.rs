//! The ops that run other routines.

use super::call::Operands;
use super::program::{Action, Step};
use super::{Observer, Session, Tensor};
use crate::diagnostic::Result;
use crate::{fail, limits};

impl Session<'_> {
    pub(super) fn control(
        &mut self,
        step: &Step,
        action: &Action,
        operands: Operands,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>> {
        let types = &step.node.operand_types;
        let carried = operands.tensors.iter().zip(types).filter(|(_, ty)| !ty.is_control());
        let mut tensors: Vec<Tensor> = carried.filter_map(|(tensor, _)| tensor.clone()).collect();
        let mut call = |session: &mut Self, routine, arguments| {
            session.call(step, routine, arguments, observer)
        };
        match *action {
            Action::Kernel(..) => fail!("it calls nothing"),
            Action::Call(routine) => call(self, routine, tensors),
            Action::CallOnce(routine) if self.resources.called.insert(step.node.id) => {
                call(self, routine, tensors)
            }
            Action::CallOnce(_) => Ok(Vec::new()),
            Action::If([then, otherwise]) => {
                let branch = if operands.one_int(0)? != 0 { then } else { otherwise };
                call(self, branch, tensors.into_iter().skip(1).collect())
            }
            Action::Case(ref branches) => {
                let index = usize::try_from(operands.one_int(0)?).unwrap_or(usize::MAX);
                let branch = branches[index.min(branches.len() - 1)];
                call(self, branch, tensors.into_iter().skip(1).collect())
            }
            Action::While { condition, body } => loop {
                let verdict = call(self, condition, tensors.clone())?;
                match verdict.first().map(Tensor::ints).transpose()? {
                    Some([0]) => return Ok(tensors),
                    Some([_]) => tensors = call(self, body, tensors)?,
                    _ => fail!("its condition must give one bool"),
                }
            },
        }
    }

    fn call(
        &mut self,
        step: &Step,
        routine: usize,
        arguments: Vec<Tensor>,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>> {
        if self.this_run.stack.contains(&routine) {
            fail!("it calls a function that is already running");
        }
        limits::NESTING.check(self.this_run.stack.len())?;
        // The region that only forwards to a function is no call of the model's own.
        self.this_run.calls += u64::from(!step.is_implicit);
        if let Err(error) = limits::CALLS.check(self.this_run.calls) {
            let error = self.blame(step, error.within("it may never end on this input"));
            return Err(self.this_run.fatal.insert(error).clone());
        }
        self.bind(routine, arguments, observer)?;
        self.this_run.stack.push(routine);
        let results = self.steps(routine, 0, observer);
        self.this_run.stack.pop();
        results?.into_iter().collect()
    }
}
