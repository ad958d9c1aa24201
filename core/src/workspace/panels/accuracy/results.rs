//! What the jobs leave for the panel. Each result is stamped with all that it was made from, so
//! that it is never shown for other settings or samples.

use super::feeding::Fed;
use crate::accuracy::{Calibration, FIX_KEYS};
use crate::diagnostic::{Error, Result};
use crate::ir::Model;
use crate::panel::{Action, Context, Job, Output, SAMPLES};
use crate::samples;
use crate::workspace::debug::{Improved, Measured, Ranked};
use crate::workspace::panels::recipe::ON_TARGET;
use crate::workspace::plan::Target;
use crate::workspace::quantize::{PRESET, RECIPE, RULE};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Write;
use std::rc::Rc;

/// The keys of the user's files.
pub const LABELS: &str = "labels";
pub const AGAINST: &str = "against";
/// The setting with the goal of a search.
pub const REACH: &str = "reach";

/// Each needs the results of those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Calibrate,
    Measure,
    Rank,
    Search,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Calibrate, Self::Measure, Self::Rank, Self::Search];

    /// Of its job, and the key of its results.
    pub fn name(self) -> &'static str {
        ["accuracy.calibrate", "accuracy.measure", "accuracy.rank", "accuracy.search"]
            [self as usize]
    }

    pub fn job(self) -> Job {
        let label =
            ["Calibrating", "Measuring layers", "Ranking layers", "Searching"][self as usize];
        let output = if self == Self::Search { Output::Attach } else { Output::AttachParts };
        Job { name: self.name().into(), label: label.into(), output: output(self.name().into()) }
    }

    /// The jobs from this one to the ranking.
    pub fn run_on(self) -> Action {
        Action::Run(
            Self::ALL[self as usize..=Self::Rank as usize]
                .iter()
                .map(|stage| stage.job())
                .collect(),
        )
    }

    fn stamp(self, context: &Context) -> String {
        let (rewrites, others) = FIX_KEYS.split_at(2);
        let (mut keys, mut files) = ([&samples::KEYS[..], rewrites].concat(), vec![SAMPLES]);
        let target = Target::settings(&context.settings);
        if self > Self::Calibrate {
            keys.extend(others.iter().chain(&[PRESET, RECIPE, "ranges", "percentile", "io-type"]));
            keys.extend(
                context.settings.iter().map(|(key, _)| key).filter(|key| key.starts_with(RULE)),
            );
            keys.extend(target.iter().map(|(key, _)| key).chain([ON_TARGET]));
            files.extend([LABELS, AGAINST]);
        }
        if self == Self::Search {
            keys.push(REACH);
        }
        let settings: Vec<_> =
            keys.into_iter().map(|key| (key, context.settings.get(key))).collect();
        let ids: Vec<Vec<u32>> = files
            .into_iter()
            .map(|key| context.attached(key).map(|file| file.id).collect())
            .collect();
        format!("{settings:?}{ids:?}")
    }

    pub fn write(
        self,
        context: &Context,
        result: &impl Serialize,
        sink: &mut dyn Write,
    ) -> Result<()> {
        let bytes = postcard::to_allocvec(&(self.stamp(context), result));
        Ok(sink.write_all(&bytes.map_err(|error| Error::new(error.to_string()))?)?)
    }
}

/// A stage's merged parts, decoded once.
pub struct Slot<T> {
    ids: Vec<u32>,
    found: Option<(String, Rc<T>)>,
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self { ids: Vec::new(), found: None }
    }
}

impl<T: DeserializeOwned> Slot<T> {
    fn read(&mut self, stage: Stage, context: &Context, merge: fn(Vec<T>) -> T) -> Option<Rc<T>> {
        let ids: Vec<u32> = context.attached(stage.name()).map(|file| file.id).collect();
        if ids != self.ids {
            let decode = |file: &crate::panel::Attachment| {
                postcard::from_bytes::<(String, T)>(&file.content.to_vec().ok()?).ok()
            };
            let parts: Option<(Vec<String>, Vec<T>)> =
                context.attached(stage.name()).map(decode).collect();
            let found =
                parts.and_then(|(mut stamps, parts)| Some((stamps.pop()?, Rc::new(merge(parts)))));
            *self = Self { ids, found };
        }
        self.found
            .as_ref()
            .filter(|(stamp, _)| *stamp == stage.stamp(context))
            .map(|(_, result)| result.clone())
    }
}

#[derive(Default)]
pub struct Cache {
    /// With its stamp. Opening may unpack an archive, and describing decodes images.
    fed: Option<(String, Rc<Result<Fed>>)>,
    calibration: Slot<Calibration>,
    measured: Slot<Measured>,
    ranked: Slot<Ranked>,
    improved: Slot<Improved>,
}

/// Those that hold for the current settings.
pub struct Results {
    pub fed: Rc<Result<Fed>>,
    pub calibration: Option<Rc<Calibration>>,
    pub measured: Option<Rc<Measured>>,
    pub ranked: Option<Rc<Ranked>>,
    pub improved: Option<Rc<Improved>>,
}

impl Cache {
    pub fn results(&mut self, model: &Model, context: &Context) -> Results {
        let labels = context.attached(LABELS).next().map(|file| file.id);
        let stamp = format!("{}{labels:?}", Stage::Calibrate.stamp(context));
        self.fed.take_if(|(known, _)| *known != stamp);
        let (_, fed) = self.fed.get_or_insert_with(|| (stamp, Rc::new(Fed::open(model, context))));
        Results {
            fed: fed.clone(),
            calibration: self.calibration.read(Stage::Calibrate, context, Calibration::merged),
            measured: self.measured.read(Stage::Measure, context, Measured::merged),
            ranked: self.ranked.read(Stage::Rank, context, Ranked::merged),
            improved: self.improved.read(Stage::Search, context, |mut parts| parts.remove(0)),
        }
    }
}
