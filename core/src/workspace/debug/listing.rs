//! A diagnosis as JSON.

use super::report::Reporter;
use super::words::{describe_fixes, fix_arguments};
use super::{Effect, Improved};
use crate::accuracy::{Cause, Fix, Layer, Remedy};
use serde::Serialize;

#[derive(Serialize)]
pub struct Listing {
    /// Worst first.
    layers: Vec<LayerListing>,
    output: EffectListing,
    fp16_overflow: Option<LayerListing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed: Option<FixedListing>,
}

#[derive(Serialize)]
struct LayerListing {
    function: String,
    index: u32,
    name: String,
    outputs: Vec<String>,
    precision: String,
    recovery_db: Option<f64>,
    /// The ops that were kept float for that recovery.
    kept: Vec<u32>,
    own_sqnr_db: Option<f64>,
    accumulated_sqnr_db: Option<f64>,
    cause: Option<Cause>,
    fixes: Vec<RemedyListing>,
}

#[derive(Serialize)]
struct FixListing {
    description: String,
    /// For `quantize` and `debug`.
    arguments: Vec<String>,
}

#[derive(Serialize)]
struct RemedyListing {
    #[serde(flatten)]
    fix: FixListing,
    ops_changed: usize,
    sqnr_db: f64,
}

#[derive(Serialize)]
struct FixedListing {
    #[serde(flatten)]
    fix: FixListing,
    output: EffectListing,
}

#[derive(Serialize)]
struct EffectListing {
    sqnr_db: f64,
    samples: u32,
    /// The samples whose top class is the float model's.
    same_top1: Option<u32>,
    /// The samples whose top class is their label.
    top1: Option<u32>,
    float_top1: Option<u32>,
    bytes: Option<u64>,
    ops: usize,
    ops_on_target: usize,
}

impl From<&Effect> for EffectListing {
    fn from(Effect { score, bytes, placement }: &Effect) -> Self {
        Self {
            sqnr_db: score.db(),
            samples: score.samples,
            same_top1: (score.classified > 0).then_some(score.agreeing),
            top1: score.right.map(|right| right.0),
            float_top1: score.right.map(|right| right.1),
            bytes: *bytes,
            ops: placement.2,
            ops_on_target: placement.1,
        }
    }
}

impl Reporter<'_> {
    pub fn listing(&self, fixed: Option<&Improved>) -> Listing {
        let fix = |fixes: &[Fix]| FixListing {
            description: describe_fixes(fixes),
            arguments: fix_arguments(fixes),
        };
        let remedy = |remedy: &Remedy| RemedyListing {
            fix: fix(&remedy.fixes),
            ops_changed: remedy.ops_changed(),
            sqnr_db: remedy.db,
        };
        let (workspace, model) = (self.workspace, &self.workspace.model);
        let layer = |layer: &Layer| {
            let (function, index) = self.place(layer.op);
            let function = &workspace.functions[function];
            let results = model[layer.op].results.iter();
            LayerListing {
                function: function.name.clone(),
                index,
                name: model[layer.op].name.to_string(),
                outputs: results
                    .map(|&result| workspace.tensor_name(function, result).into())
                    .collect(),
                precision: self.precision(layer.op).into(),
                recovery_db: layer.recovery_db,
                kept: layer
                    .kept
                    .iter()
                    .filter_map(|op| workspace.numbers.get(op.index()).copied())
                    .collect(),
                own_sqnr_db: layer.own_db,
                accumulated_sqnr_db: layer.so_far_db,
                cause: layer.cause.clone(),
                fixes: layer.remedies.iter().map(remedy).collect(),
            }
        };
        Listing {
            layers: self.diagnosis.layers.iter().map(layer).collect(),
            output: (&self.measured.effect).into(),
            fp16_overflow: self.diagnosis.overflow.as_ref().map(|(first, _)| layer(first)),
            fixed: fixed.map(|fixed| FixedListing {
                fix: fix(&fixed.fixes),
                output: (&fixed.effect).into(),
            }),
        }
    }
}
