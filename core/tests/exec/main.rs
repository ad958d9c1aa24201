//! The interpreter through its API, on models written as text. `tests/oracle` checks its kernels
//! against LiteRT.

mod control;
mod convolution;
mod observing;

use litelens::diagnostic::Result;
use litelens::exec::{Options, Program, Tensor};
use litelens::workspace::Workspace;

fn open(text: &str) -> Workspace {
    let workspace = Workspace::open(text.as_bytes().to_vec().into()).unwrap();
    assert_eq!(workspace.first_error(), None);
    workspace
}

fn program(workspace: &Workspace, options: Options) -> Program {
    let main = litelens::samples::signatures(workspace.model())[0].1;
    Program::new(workspace.model(), main, options).unwrap()
}

fn floats(values: &[f32]) -> Tensor {
    Tensor::vector(values.to_vec()).unwrap()
}

fn run(text: &str, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    program(&open(text), Options::default()).session().run(inputs, &mut ())
}
