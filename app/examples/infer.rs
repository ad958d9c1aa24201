//! The interpreter alone, for `cargo xtask bench`.

use litelens::diagnostic::{Error, Result};
use litelens::exec::{Options, Program, Session, Tensor};
use litelens::ir::ValueId;
use litelens::workspace::Workspace;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct Interpreter {
    session: Session<'static>,
    inputs: Vec<Tensor>,
}

fn load(file: Vec<u8>) -> Result<Interpreter> {
    let workspace = Workspace::open(file.into())?;
    let (model, signatures) = (workspace.model(), litelens::samples::signatures(workspace.model()));
    let (_, function) = signatures.first().ok_or_else(|| Error::new("there is no function"))?;
    let program = Box::leak(Box::new(Program::new(model, *function, Options::default())?));
    let waves = |&input: &ValueId| {
        let sizes = model[input].ty.shape().unwrap_or_default().iter();
        let shape: Vec<usize> = sizes.map(|size| size.unsigned_abs() as usize).collect();
        let values = (0..shape.iter().product()).map(|at: usize| (at as f64).sin() as f32);
        Tensor::new(shape, values.collect::<Vec<_>>())
    };
    let inputs = program.inputs().iter().map(waves).collect::<Result<_>>()?;
    Ok(Interpreter { session: program.session(), inputs })
}

#[wasm_bindgen]
impl Interpreter {
    #[wasm_bindgen(constructor)]
    pub fn new(file: Vec<u8>) -> Result<Self, JsError> {
        Ok(load(file)?)
    }

    /// The first output, for inputs whose element `i` is `sin(i)`.
    pub fn run(&mut self) -> Result<Vec<f32>, JsError> {
        let outputs = self.session.run(&self.inputs, &mut ())?;
        Ok(outputs[0].to_floats()?.into_owned())
    }
}

fn main() {}
