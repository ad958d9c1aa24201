//! What to plan for.

use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::panel::Settings;
use crate::place::tac::{Filters, Options};
use crate::place::{BUILT_IN, Profile};

/// The settings of planning. Links carry them, so each keeps its meaning.
pub mod keys {
    pub const TARGET: &str = "target";
    /// A profile as JSON, which goes before `TARGET`.
    pub const PROFILE: &str = "profile";
    pub const OPTIMIZE: &str = "placement.optimize";
    pub const RETYPE: &str = "placement.retype";
    pub const PINS: &str = "placement.pins";
    /// What the graph shows: `best`, `picked`, or else the prediction.
    pub const SHOW: &str = "placement.show";
    /// The most entries of one list.
    pub const ROWS: &str = "placement.rows";
    /// An attached file.
    pub const TIMES: &str = "placement.times";
    pub const DEVICES: &str = "tac.devices";
    pub const FILTERS: [&str; 4] =
        ["tac.skip_function", "tac.include_function", "tac.skip_op", "tac.only_op"];
    pub const SWITCHES: [&str; 3] =
        ["tac.skip_raise_cpu_ops", "tac.ignore_inference_type", "tac.fold_all_constants"];
    /// The value of a cap that allows any number of partitions.
    pub const ANY: &str = "any";

    /// With the name of a profile, its cap. Without, the cap of whichever is the target.
    pub fn cap(profile: &str) -> String {
        format!("placement.cap.{profile}").trim_end_matches('.').into()
    }
}

#[derive(Clone)]
pub enum Target {
    Runtime { profile: Profile, default_cap: Option<usize> },
    Tac(Options),
}

impl Target {
    pub const TAC: &str = "tac";
    pub const DEFAULT_DEVICES: &str = "GPU,CPU";

    pub fn names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name).chain([Self::TAC])
    }

    /// Those of `all` that say what the target is.
    pub fn settings(all: &Settings) -> Settings {
        let mut settings = all.clone();
        settings.retain(|key| {
            [keys::TARGET, keys::PROFILE].contains(&key)
                || key.starts_with("tac.")
                || key.starts_with("placement.cap")
        });
        settings
    }

    pub fn is_tac(settings: &Settings) -> bool {
        settings.get(keys::PROFILE).is_none()
            && settings.get(keys::TARGET).is_some_and(|name| name.eq_ignore_ascii_case(Self::TAC))
    }

    /// Also the first thing that is wrong with the settings, which is then left out.
    pub fn from_settings(settings: &Settings) -> (Self, Option<Error>) {
        let mut faults = Vec::new();
        let own = settings.get(keys::PROFILE).map(Profile::from_json);
        let own =
            own.and_then(|own| own.map_err(|error| faults.push(error.within("the profile"))).ok());
        let name = settings.get(keys::TARGET).unwrap_or(&Profile::gpu().name);
        if own.is_none() && name.eq_ignore_ascii_case(Self::TAC) {
            let devices =
                Options::for_devices(settings.get(keys::DEVICES).unwrap_or(Self::DEFAULT_DEVICES));
            let devices = devices
                .map_err(|error| faults.push(error))
                .or(Options::for_devices("").map_err(|_| ()));
            let filters = Filters::new(keys::FILTERS.map(|key| settings.get(key)));
            let [skip_raise_cpu_ops, ignore_inference_type, fold_all_constants] =
                keys::SWITCHES.map(|key| settings.is_on(key));
            let options = Options {
                devices: devices.unwrap_or_default().devices,
                filters: filters.map_err(|error| faults.push(error)).unwrap_or_default(),
                skip_raise_cpu_ops,
                ignore_inference_type,
                fold_all_constants,
            };
            return (Self::Tac(options), faults.into_iter().next());
        }
        let profile = own.or_else(|| built_in(name).map_err(|error| faults.push(error)).ok());
        let mut profile = profile.unwrap_or_else(|| Profile::gpu().clone());
        let default_cap = profile.partitions.max;
        if let Some(cap) =
            [&*profile.name, ""].into_iter().find_map(|name| settings.get(&keys::cap(name)))
        {
            profile.partitions.max =
                Self::parse_cap(cap).map_err(|error| faults.push(error)).unwrap_or(default_cap);
        }
        (Self::Runtime { profile, default_cap }, faults.into_iter().next())
    }

    /// None for any number.
    pub fn parse_cap(text: &str) -> Result<Option<usize>> {
        match text.trim().parse() {
            Ok(cap @ 1..) => Ok(Some(cap)),
            _ if text.trim() == keys::ANY => Ok(None),
            _ => fail!("the most partitions must be 1 or more, or `{}`, not `{text}`", keys::ANY),
        }
    }
}

fn built_in(name: &str) -> Result<Profile> {
    let Some(json) = Profile::built_in_json(name) else {
        fail!(
            "there is no target `{name}`; there are {}",
            Target::names().collect::<Vec<_>>().join(", ")
        );
    };
    Profile::from_json(json)
}
