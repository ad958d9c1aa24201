//! A browser compiles each function when it is first called, and optimizes it once it has run a
//! while. These have both done while the user has yet to act.

use litelens::diagnostic::Result;
use litelens::layout::Grouping;
use litelens::panel::{Attachment, Context};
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

fn run(
    workspace: &mut Workspace,
    job: &str,
    context: &Context,
    sink: &mut dyn Write,
) -> Result<()> {
    workspace.run_job(job, Work { context, part: (0, 1), sink, progress: &mut |_| () })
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
    _ = run(workspace, "quantize.export", &Context::default(), sink);
}

/// Not on the open model, which could take any time to run.
pub fn debugging() {
    for_a_moment(&MODELS[..1], |workspace| {
        let mut context = Context::default();
        context.settings.set("random", "8");
        for (id, job) in (0..).zip(["accuracy.calibrate", "accuracy.measure", "accuracy.rank"]) {
            let mut result = Vec::new();
            _ = run(workspace, job, &context, &mut result);
            let (key, name) = (job.into(), String::new());
            context.attachments.push(Attachment { key, name, id, content: result.into() });
        }
    });
}
