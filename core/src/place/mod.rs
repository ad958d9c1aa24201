//! Where each op runs: where its file says, or else where the runtime would put it. Then what
//! that costs, and how to do better.

pub mod assign;
mod blockers;
mod catalog;
mod cost;
mod facts;
mod graph;
mod partition;
mod predict;
mod profile;
mod repeats;
pub mod report;
mod requirement;
pub mod rewrite;
pub mod solve;
mod support;
pub mod tac;

pub use catalog::BUILT_IN;
pub use cost::{Cost, Measured};
pub use profile::Profile;

use crate::ir::{BlockId, Model, Name, OpId};
use crate::ops;
use predict::Site;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use support::Support;

pub const HOST: &str = "CPU";
pub const UNPLACED: &str = "UNPLACED";

impl Profile {
    pub fn gpu() -> &'static Self {
        const ENCODED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/gpu.postcard"));
        static GPU: LazyLock<Profile> =
            LazyLock::new(|| postcard::from_bytes(ENCODED).expect("build.rs has encoded it"));
        &GPU
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub device: Name,
    pub basis: Basis,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    /// No attribute names a device, and no profile covers the op's dialect.
    None,
    Declared,
    /// Predicted to run on the target.
    Delegated,
    OffTarget(Cause, Name),
    /// Where a plan that no runtime follows would put it.
    WhatIf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// The target does not take the op.
    Blocker,
    /// The target takes the op, but not the partition that it is in.
    Stranded,
    /// A constant, or its conversion, which costs nothing at run time.
    Weight,
}

impl Basis {
    pub fn is_prediction(&self) -> bool {
        !matches!(self, Self::None | Self::Declared)
    }

    /// Where the device comes from, for people to read.
    pub fn origin(&self) -> &'static str {
        match self {
            Self::None => "the file names none",
            Self::Declared => "from the file",
            Self::WhatIf => "what-if",
            Self::Delegated | Self::OffTarget(..) => "predicted",
        }
    }
}

impl Placement {
    pub fn reason(&self) -> Option<&str> {
        match &self.basis {
            Basis::OffTarget(_, reason) => Some(reason),
            _ => None,
        }
    }

    fn host(cause: Cause, reason: impl Into<Name>) -> Self {
        Self { device: Name::new_static(HOST), basis: Basis::OffTarget(cause, reason.into()) }
    }

    fn delegated(profile: &Profile) -> Self {
        Self { device: profile.device.as_str().into(), basis: Basis::Delegated }
    }
}

/// The placement of every op, by index. `number` gives an op's number as the user sees it.
pub fn place(model: &Model, profile: &Profile, number: &dyn Fn(OpId) -> usize) -> Vec<Placement> {
    let (scope, support) = (Scope::new(model), Support::new(profile));
    let mut placements = scope.declared();
    for &block in &scope.blocks {
        let site = scope.site(model, block, &support);
        site.explain(&site.outcome(&|_| false), number, &mut placements);
    }
    scope.follow_readers(model, &mut placements);
    placements
}

/// The ops and blocks of a model that a runtime places.
struct Scope {
    /// Every op, in source order.
    ops: Vec<OpId>,
    /// Those with a TFLite op that the file lists.
    blocks: Vec<BlockId>,
    /// By op.
    declared: Vec<Option<Name>>,
    /// By op: it is a TFLite op, and the file names no device for it.
    is_open: Vec<bool>,
}

impl Scope {
    fn new(model: &Model) -> Self {
        let (declared, mut ops) = (ops::declared_devices(model), Vec::new());
        let mut is_covered = vec![false; model.ops.len()];
        for document in &model.documents {
            // In a module from a `.tflite` file, even a StableHLO op is a TFLite op.
            let version = model[document.module].attr(crate::tflite::dialect::SCHEMA_VERSION);
            for id in model.descendants(document.module, |_| true) {
                let name = &model[id].name;
                is_covered[id.index()] = name.starts_with("tfl.")
                    || (version.is_some() && crate::tflite::has_builtin(name));
                ops.push(id);
            }
        }
        let is_open =
            is_covered.iter().zip(&declared).map(|(&is, device)| is && device.is_none()).collect();
        let holders = ops.iter().filter(|&&id| ops::wrapped(model, id).is_none());
        let has_work = |&block: &BlockId| {
            model[block].ops.iter().any(|&op| is_covered[op.index()] && !model[op].implicit)
        };
        let modules = model.documents.iter().map(|document| &document.module);
        let blocks = modules.chain(holders).flat_map(|&id| model[id].blocks()).filter(has_work);
        Self { blocks: blocks.collect(), ops, declared, is_open }
    }

    fn declared(&self) -> Vec<Placement> {
        let placement = |device: &Option<Name>| match device.clone() {
            Some(device) => Placement { device, basis: Basis::Declared },
            None => Placement { device: Name::new_static(UNPLACED), basis: Basis::None },
        };
        self.declared.iter().map(placement).collect()
    }

    /// An op that was added to the model after this scope was made is open.
    fn site<'m>(&self, model: &'m Model, block: BlockId, support: &Support<'m>) -> Site<'m> {
        let given = |id: OpId| {
            let is_target =
                || self.declared[id.index()].as_deref() == Some(&support.profile.device);
            (self.is_open.get(id.index()) == Some(&false)).then(is_target)
        };
        Site::new(model, block, support, &given)
    }

    /// Constants, wrappers and terminators do not run, so they take the device of what they serve.
    fn follow_readers(&self, model: &Model, placements: &mut [Placement]) {
        let mut reader_on_target = vec![None; model.ops.len()];
        for &id in &self.ops {
            let Placement { device, basis } = &placements[id.index()];
            if *basis != Basis::None && device != HOST {
                for producer in model[id].operands.iter().filter_map(|&value| model[value].producer)
                {
                    reader_on_target[producer.index()] = Some(id);
                }
            }
        }
        let idle = "it does no work of its own, and no op on the target reads it";
        let idle = Placement::host(Cause::Weight, Name::new_static(idle));
        for &id in self.ops.iter().filter(|id| self.is_open[id.index()]) {
            if placements[id.index()].basis == Basis::None {
                let inner = ops::wrapped(model, id).map(|inner| placements[inner.index()].clone());
                let read = reader_on_target[id.index()].map(|reader| Placement {
                    device: placements[reader.index()].device.clone(),
                    basis: Basis::Delegated,
                });
                placements[id.index()] = inner.or(read).unwrap_or_else(|| idle.clone());
            }
        }
    }
}
