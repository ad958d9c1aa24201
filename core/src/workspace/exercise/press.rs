//! Presses the panels' controls at random, as the page would carry them out. For tests and fuzzers.

use crate::panel::{Action, Attachment, Block, Context, Control, Input, Job, Output, Topic};
use crate::workspace::plan::Target;
use crate::workspace::{Work, Workspace};
use fastrand::Rng;

const TYPED: [&str; 9] = ["0", "1", "-1", "0.02", "30", "1e99", "NaN", "[]", "x=1,2"];

fn actions(blocks: &[Block], random: &mut Rng) -> Vec<Action> {
    let of_control = |control: &Control, random: &mut Rng| match control {
        Control::Button(_, action) | Control::MainButton(_, action) | Control::Link(.., action) => {
            Some(action.clone())
        }
        Control::Files { .. } | Control::Load { .. } => None,
        Control::Field { key, input, .. } => Some(Action::set(
            key,
            match input {
                Input::Choice(choices) => random.choice(choices)?.0.clone(),
                Input::Switch => random.bool().to_string(),
                Input::Slider { min, max, .. } => random.choice([min, max])?.to_string(),
                Input::Steps(steps, _) => random.u32(1..=*steps).to_string(),
                Input::Line(_) | Input::Lines => random.choice(TYPED)?.into(),
            },
        )),
    };
    let of_block = |block: &Block| match block {
        Block::Controls(controls) => {
            controls.iter().filter_map(|control| of_control(control, random)).collect()
        }
        Block::Card(blocks) | Block::Fold(_, blocks) => actions(blocks, random),
        Block::Table(table) => {
            random.choice(&table.rows).and_then(|row| row.action.clone()).into_iter().collect()
        }
        _ => Vec::new(),
    };
    blocks.iter().flat_map(of_block).collect()
}

fn main_action(blocks: &[Block]) -> Option<Action> {
    blocks.iter().find_map(|block| match block {
        Block::Controls(controls) => controls.iter().find_map(|control| match control {
            Control::MainButton(_, action) => Some(action.clone()),
            _ => None,
        }),
        Block::Card(blocks) => main_action(blocks),
        _ => None,
    })
}

impl Workspace {
    /// Panics if a panel does, or if a job writes a model that does not open.
    #[doc(hidden)]
    pub fn press_controls(&mut self, seed: u64, presses: usize) {
        let mut random = Rng::with_seed(seed);
        let function = self.overview().main;
        let mut context =
            Context { file_name: "model.tflite".into(), function, ..Context::default() };
        context
            .settings
            .set("target", random.choice(Target::names().collect::<Vec<_>>()).unwrap_or_default());
        let topics = [Topic::Placement, Topic::Quantize, Topic::Accuracy, Topic::Findings];
        for press in 0..presses {
            let count =
                self.functions.get(context.function).map_or(0, |function| function.ops.len());
            context.op = random.choice(0..count as u32);
            self.apply(&context);
            let panel = self.panel(topics[press * topics.len() / presses], &context, &|| false);
            let offered = actions(&panel.unwrap_or_default().blocks, &mut random);
            if let Some(action) = random.choice(offered) {
                self.carry_out(action, &mut context, &mut random);
            }
        }
    }

    /// Presses the button that most users want, and then one at random, for a few rounds.
    pub(super) fn follow_panel(&mut self, topic: Topic, mut context: Context) {
        let mut random =
            Rng::with_seed(context.settings.iter().map(|(_, value)| value.len() as u64).sum());
        for round in 0..3 {
            self.apply(&context);
            let blocks = self.panel(topic, &context, &|| false).unwrap_or_default().blocks;
            let main = main_action(&blocks).filter(|_| round < 2);
            if let Some(action) =
                main.or_else(|| random.choice(actions(&blocks, &mut random.clone())))
            {
                self.carry_out(action, &mut context, &mut random);
            }
        }
    }

    fn carry_out(&mut self, action: Action, context: &mut Context, random: &mut Rng) {
        match action {
            Action::All(all) => {
                all.into_iter().for_each(|action| self.carry_out(action, context, random))
            }
            Action::Set(changes) => changes.iter().for_each(|(key, value)| {
                context.settings.set(key, value);
                context
                    .attachments
                    .retain(|attachment| attachment.key != *key || !value.is_empty());
            }),
            Action::GoTo { function, .. } => context.function = function,
            Action::Run(jobs) => _ = jobs.into_iter().all(|job| self.do_job(job, context, random)),
            _ => {}
        }
    }

    fn do_job(
        &mut self,
        Job { name, output, .. }: Job,
        context: &mut Context,
        random: &mut Rng,
    ) -> bool {
        let mut bytes = Vec::new();
        let work = Work { context, part: (0, 1), sink: &mut bytes, progress: &mut |_| () };
        if self.run_job(&name, work).is_err() {
            return false;
        }
        match output {
            Output::Set(key) => context.settings.set(&key, &String::from_utf8_lossy(&bytes)),
            Output::Attach(key) | Output::AttachParts(key) => {
                context.attachments.retain(|attachment| attachment.key != key);
                context.attachments.push(Attachment {
                    name: key.clone(),
                    key,
                    id: random.u32(..),
                    content: bytes.into(),
                });
            }
            Output::Download(file) | Output::Open(file) if file.ends_with(".tflite") => {
                let opened = Self::open(bytes.into()).map(|written| written.first_error().cloned());
                assert_eq!(opened, Ok(None), "{name} with {:?}", context.settings);
            }
            Output::Download(_) | Output::Open(_) => {}
        }
        true
    }
}
