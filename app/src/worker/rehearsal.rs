//! A browser compiles each function when it is first called, and optimizes it once it has run a
//! while. These have both done while the user has yet to act.

use litelens::layout::Grouping;
use litelens::panel::Context;
use litelens::workspace::{View, Work, Workspace};
use std::io::Write;

pub const MODELS: [&[u8]; 2] =
    [include_bytes!("rehearsal.tflite"), include_bytes!("rehearsal.mlir")];

fn for_a_moment(models: &[&[u8]], work: impl Fn(&mut Workspace)) {
    const MILLISECONDS: f64 = 150.0;
    let deadline = js_sys::Date::now() + MILLISECONDS;
    for bytes in models.iter().cycle().take_while(|_| js_sys::Date::now() < deadline) {
        Workspace::open(bytes.to_vec().into()).iter_mut().for_each(&work);
    }
}

pub fn opening(models: &[&[u8]]) {
    for_a_moment(models, |workspace| {
        for grouping in [Grouping::None, Grouping::Scope] {
            _ = workspace.scene(&View { grouping: Some(grouping), ..View::default() });
        }
    });
}

/// On the open model, so that the memory has grown to fit it too.
pub fn quantizing(workspace: &mut Workspace, sink: &mut dyn Write) {
    let work = Work { context: &Context::default(), part: (0, 1), sink, progress: &mut |_| () };
    _ = workspace.run_job("quantize.export", work);
}

/// Not on the open model, which could take any time to run.
pub fn debugging() {
    for_a_moment(&MODELS[..1], |workspace| _ = workspace.rehearse_ranking());
}
