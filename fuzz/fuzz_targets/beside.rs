#![no_main]

use litelens::workspace::Workspace;

// What a user gives beside a model. `seeds/` has an example of each kind.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let model = include_bytes!("../model.mlir").to_vec();
    let mut workspace = Workspace::open(model.into()).unwrap();
    workspace.exercise_beside(include_bytes!("../samples.npy"), bytes);
});
