//! The float model, its samples, and the means to quantize it again and again.

use super::calibration::Calibration;
use super::driver::WHOLE;
use super::matching::Matching;
use super::probes::Probes;
use super::setup::Setup;
use super::tuning::Fix;
use super::variant::Variant;
use crate::diagnostic::Result;
use crate::exec::{Options, Program};
use crate::ir::Model;
use crate::quant::{Encodings, Quantization};
use crate::samples::Samples;

pub struct Runner<'r> {
    pub setup: &'r Setup<'r>,
    pub prepared: &'r Model,
    pub calibration: &'r Calibration,
    pub samples: &'r Samples,
    /// A quantized model that was made elsewhere, in place of the recipe's.
    pub against: Option<&'r Model>,
    pub(super) float: Variant<'r>,
    pub(super) probes: Probes,
    /// Of the prepared model.
    encodings: Encodings,
}

impl<'r> Runner<'r> {
    pub fn new(
        setup: &'r Setup<'r>,
        prepared: &'r Model,
        calibration: &'r Calibration,
        samples: &'r Samples,
        against: Option<&'r Model>,
    ) -> Result<Self> {
        let program = Program::new(prepared, samples.function, Options::default())?;
        let probes = Probes::new(prepared, &program, samples)?;
        let read = probes.values.iter().copied().zip(0..).collect();
        let float = Variant { model: prepared, program, matching: None, probes: read };
        let encodings = Encodings::remembered();
        Ok(Self { setup, prepared, calibration, samples, against, float, probes, encodings })
    }

    /// The model with these fixes too, as it would be written.
    pub fn quantize(&self, fixes: &[Fix]) -> Result<Quantization> {
        self.quantize_as(&self.setup.with(fixes))
    }

    pub fn quantize_as(&self, setup: &Setup) -> Result<Quantization> {
        let rewrites = |setup: &Setup| {
            Vec::from_iter(setup.tuning.fixes.iter().filter(|fix| fix.rewrites()).cloned())
        };
        let function = self.samples.function;
        if rewrites(setup) == rewrites(self.setup) {
            return setup.quantize(self.prepared, self.calibration, function, &self.encodings);
        }
        let prepared = setup.prepare()?;
        let calibration =
            Calibration::run(&prepared, self.samples, setup.detail(), WHOLE, &mut |_| {})?;
        setup.quantize(&prepared, &calibration, function, &Encodings::default())
    }

    /// What the recipe makes. None if the model to judge was made elsewhere.
    pub fn baseline(&self) -> Result<Option<Quantization>> {
        self.against.is_none().then(|| self.quantize(&[])).transpose()
    }

    /// Of a model that this runner made, or else of the one that was made elsewhere.
    pub(super) fn quantized<'m>(&'m self, own: Option<&'m Model>) -> Result<Variant<'m>> {
        let Samples { function, signature, .. } = self.samples;
        let (model, matching) = match (own, self.against) {
            (None, Some(other)) => {
                (other, Some(Matching::new(self.prepared, *function, signature, other)?))
            }
            (own, _) => (own.unwrap_or(self.prepared), None),
        };
        let function = matching.as_ref().map_or(*function, |matching| matching.function);
        let fp16 = own.is_some() && self.setup.is_fp16();
        let program = Program::new(model, function, Options { fp16 })?;
        Variant::new(model, function, program, matching, &self.probes.values)
    }
}
