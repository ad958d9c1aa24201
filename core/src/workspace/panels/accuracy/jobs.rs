//! The panel's long work, which alone runs the model.

use super::results::{AGAINST, REACH, Stage};
use super::{DEFAULT_GOAL_DB, is_on_target, setup};
use crate::accuracy::{Calibration, Detail, Evidence, Runner, WHOLE};
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::panel::{Attachment, Context};
use crate::workspace::debug::{Calibrated, Reporter};
use crate::workspace::panels::Work;
use crate::workspace::quantize::Request;
use crate::workspace::{Format, Workspace};

pub const OUTPUTS: &str = "accuracy.outputs";
pub const EXPORT: &str = "accuracy.export";

pub fn run(
    workspace: &mut Workspace,
    job: &str,
    Work { context, part, sink, progress }: Work,
) -> Result<()> {
    let name = format!("accuracy.{job}");
    let stage = Stage::ALL.into_iter().find(|stage| stage.name() == name);
    if stage.is_none() && ![EXPORT, OUTPUTS].contains(&name.as_str()) {
        fail!("there is no job `{name}`");
    }
    let (results, workspace) =
        (workspace.caches.accuracy.results(&workspace.model, context), &*workspace);
    let fed = Result::as_ref(&results.fed).map_err(Error::clone)?;
    let samples = fed.samples();
    if name == OUTPUTS {
        let outputs = workspace.run(samples, &Default::default(), progress)?;
        return outputs.report.errors.first().cloned().map_or_else(|| outputs.write_npz(sink), Err);
    }
    let setup = setup(workspace, context)?;
    let model = setup.prepare()?;
    if stage == Some(Stage::Calibrate) {
        return Stage::Calibrate.write(
            context,
            &Calibration::run(&model, samples, Detail::Full, part, progress)?,
            sink,
        );
    }
    let outdated = || Error::new("the settings changed during the run; start it again");
    let calibration = results.calibration.ok_or_else(outdated)?;
    let Some(stage) = stage else {
        if samples.is_random && setup.needs_samples() {
            fail!("random inputs cannot calibrate a model to ship; add real samples");
        }
        let calibrated = match &fed.all[..] {
            only @ [_] => Calibrated::new(&setup, model, &calibration, only)?,
            several => workspace.calibrate(&setup, several, &mut |_| {})?,
        };
        let (recipe, calibration) = (&calibrated.recipe, Some(calibrated.calibration()));
        let request = Request { recipe, calibration, on_target: is_on_target(context) };
        return workspace.quantize(request, Format::Tflite, sink, progress).map(drop);
    };
    let open = |file: &Attachment| {
        Workspace::open(file.content.clone()).map_err(|error| error.within(&file.name))
    };
    let other = context.attached(AGAINST).next().map(open).transpose()?;
    let runner =
        Runner::new(&setup, &model, &calibration, samples, other.as_ref().map(Workspace::model))?;
    if stage == Stage::Measure {
        return stage.write(context, &workspace.measure_layers(&runner, part, progress)?, sink);
    }
    let measured = results.measured.ok_or_else(outdated)?;
    let evidence = Evidence::new(&setup, &model, &calibration, &measured.measurement);
    if stage == Stage::Rank {
        return stage.write(
            context,
            &workspace.rank_layers(&runner, &evidence, part, progress)?,
            sink,
        );
    }
    let ranked = results.ranked.ok_or_else(outdated)?;
    let diagnosis = Reporter::new(workspace, &evidence, &measured, &ranked).diagnosis;
    let goal = context.settings.number(REACH)?.unwrap_or(DEFAULT_GOAL_DB);
    stage.write(context, &workspace.reach(&runner, &evidence, &diagnosis, goal, progress)?, sink)
}

impl Workspace {
    /// Ranks the layers on random inputs, only so that a browser compiles the code for it.
    pub fn rehearse_ranking(&mut self) -> Result<()> {
        let mut context = Context::default();
        context.settings.set("random", crate::samples::RANDOM_COUNT);
        for (id, stage) in (0..).zip([Stage::Calibrate, Stage::Measure, Stage::Rank]) {
            let mut result = Vec::new();
            let progress = &mut |_| ();
            self.run_job(
                stage.name(),
                Work { context: &context, part: WHOLE, sink: &mut result, progress },
            )?;
            let (key, name) = (stage.name().into(), String::new());
            context.attachments.push(Attachment { key, name, id, content: result.into() });
        }
        Ok(())
    }
}
