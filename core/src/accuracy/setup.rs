//! From the source model, a recipe and the fixes to the quantized model.

use super::calibration::{Calibration, Detail};
use super::graph::{Graph, Names};
use super::tuning::{Fix, Method, Precision, Tuning};
use super::{equalize, rescale};
use crate::diagnostic::{Error, Result};
use crate::edit::Editor;
use crate::ir::{Model, OpId, ValueId};
use crate::quant::activations::{Range, Ranges};
use crate::quant::{Activations, Encodings, Mode, Plan, Quantization, Recipe, Scopes};
use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

/// Applies a recipe as the chosen target needs it.
type Planner<'s> = Arc<dyn Fn(&Model, &Recipe, &Scopes) -> Result<Plan> + Send + Sync + 's>;

#[derive(Clone)]
pub struct Setup<'s> {
    pub source: &'s Model,
    pub names: Arc<Names>,
    /// Of the source, once they are needed.
    pub scopes: Arc<OnceLock<Scopes>>,
    pub planner: Planner<'s>,
    pub recipe: Recipe,
    pub tuning: Tuning,
}

/// The float model with the fixes that rewrite it. It has the source's ids.
pub type Prepared<'s> = Cow<'s, Model>;

impl<'s> Setup<'s> {
    pub fn with(&self, fixes: &[Fix]) -> Self {
        Self { tuning: self.tuning.with(fixes), ..self.clone() }
    }

    /// Activations are fp16 too, as a GPU runs such a model.
    pub fn is_fp16(&self) -> bool {
        self.recipe.base() == Mode::Half
    }

    pub fn needs_samples(&self) -> bool {
        self.tuning.needs_samples(&self.recipe)
    }

    /// The least that calibration must keep for [`Self::quantize`].
    pub fn detail(&self) -> Detail {
        if self.tuning.method == Method::MinMax { Detail::Extremes } else { Detail::Full }
    }

    pub fn prepare(&self) -> Result<Prepared<'s>> {
        if !self.tuning.fixes.iter().any(Fix::rewrites) {
            return Ok(Cow::Borrowed(self.source));
        }
        let (graph, mut editor) = (Graph::new(self.source), Editor::new(self.source.clone()));
        let mut exponents = rescale::Exponents::default();
        for fix in &self.tuning.fixes {
            let value = self.names.value(fix.tensor())?;
            match fix {
                Fix::Equalize(name, divisors) => {
                    equalize::Group::around(self.source, &graph, value)
                        .and_then(|group| group.apply(&mut editor, divisors))
                        .map_err(|error| {
                            error.within(format_args!("`{name}` cannot be equalized"))
                        })?
                }
                &Fix::Rescale(_, exponent) => _ = exponents.insert(value, exponent),
                _ => {}
            }
        }
        rescale::apply(&mut editor, &graph, &exponents)
            .map_err(|error| error.within("cannot rescale"))?;
        Ok(Cow::Owned(editor.finish()))
    }

    /// The op that gives the named tensor.
    pub fn producer(&self, name: &str) -> Result<OpId> {
        let missing = || Error::new(format!("`{name}` is an input, not the result of an op"));
        self.source[self.names.value(name)?].producer.ok_or_else(missing)
    }

    fn scopes(&self) -> &Scopes {
        self.scopes.get_or_init(|| Scopes::new(self.source))
    }

    /// With a rule for each op that is kept in higher precision.
    pub fn full_recipe(&self) -> Result<Recipe> {
        let mut recipe = self.recipe.clone();
        let int16 = match recipe.base() {
            Mode::Static(weights, _) if weights.bits == 8 => {
                Mode::Static(weights, Activations { bits: 16, symmetric: true, unsigned: false })
            }
            _ => Mode::STATIC_16X8,
        };
        for fix in &self.tuning.fixes {
            if let Fix::Keep(name, precision) = fix
                && let Some(regex) = self.scopes().regex(self.producer(name)?)
            {
                recipe.set(
                    &regex,
                    Some(if *precision == Precision::Float { Mode::Float } else { int16 }),
                );
            }
        }
        Ok(recipe)
    }

    pub fn range(&self, calibration: &Calibration, value: ValueId) -> Option<Range> {
        let statistics = calibration.of(value)?;
        let given = self.tuning.fixes.iter().rev().find_map(|fix| match fix {
            Fix::Clip(name, span) if self.names.name(value) == Some(name) => Some(*span),
            _ => None,
        });
        let chosen = given.unwrap_or_else(|| self.tuning.method.choose(statistics));
        Some(Range {
            seen: statistics.span,
            chosen,
            is_given: given.is_some(),
            is_finite: !statistics.has_non_finite,
            elements: statistics.elements,
        })
    }

    /// `entries` are the functions that the samples went to.
    pub fn ranges(&self, prepared: &Model, calibration: &Calibration, entries: &[OpId]) -> Ranges {
        let values = (0..prepared.values.len()).filter_map(|index| prepared.value_id(index));
        let producers = prepared.values.iter().filter_map(|value| value.producer);
        Ranges {
            values: values
                .filter_map(|value| Some((value, self.range(calibration, value)?)))
                .collect(),
            lstms: producers.filter_map(|op| Some((op, calibration.lstm(op)?))).collect(),
            entries: entries.to_vec(),
            io: self.tuning.io,
        }
    }

    pub fn quantize(
        &self,
        prepared: &Model,
        calibration: &Calibration,
        entry: OpId,
        encodings: &Encodings,
    ) -> Result<Quantization> {
        let own = (!std::ptr::eq(prepared, self.source)).then(|| Scopes::new(prepared));
        let scopes = own.as_ref().unwrap_or_else(|| self.scopes());
        let plan = (self.planner)(prepared, &self.full_recipe()?, scopes)?;
        let ranges = self.ranges(prepared, calibration, &[entry]);
        plan.apply(prepared, Some(&ranges), encodings, &mut |_| {})
    }
}
