//! A diagnosis in words, for the page and the CLI.

use super::words::{button, describe_fixes, figures, fix_flags, quality};
use super::{Effect, Improved, Measured, Ranked};
use crate::accuracy::{Cause, Diagnosis, EXACT_DB, Evidence, Fix, Layer, NOTABLE_DB, Remedy};
use crate::format::counted;
use crate::ir::OpId;
use crate::panel::{Action, Block, Column, Control, Row, Table, Tone};
use crate::quant::{Mode, weight_uses};
use crate::workspace::Workspace;
use crate::workspace::words::brief;

/// From here up, a classifier or detector seldom changes its answers.
const GOOD_DB: f64 = 20.0;
const MOST_CARDS: usize = 3;

pub struct Reporter<'r> {
    pub(super) workspace: &'r Workspace,
    pub evidence: &'r Evidence<'r>,
    pub measured: &'r Measured,
    pub diagnosis: Diagnosis,
    unfixed: Option<&'r Effect>,
}

/// What a click on a fix does. The CLI has none, and shows flags.
pub type Apply<'a> = Option<&'a dyn Fn(&[Fix]) -> Action>;

impl<'r> Reporter<'r> {
    pub fn new(
        workspace: &'r Workspace,
        evidence: &'r Evidence<'r>,
        measured: &'r Measured,
        ranked: &'r Ranked,
    ) -> Self {
        let diagnosis = Diagnosis::new(evidence, &ranked.scores);
        Self { workspace, evidence, measured, diagnosis, unfixed: ranked.unfixed.as_ref() }
    }

    /// The op's function and number.
    pub fn place(&self, op: OpId) -> (usize, u32) {
        self.workspace.position(op).unwrap_or_default()
    }

    pub(super) fn precision(&self, op: OpId) -> &str {
        let mut errors = self.evidence.model[op]
            .results
            .iter()
            .filter_map(|&result| self.measured.measurement.of(result));
        errors.next().map_or("", |error| &error.precision)
    }

    fn name(&self, op: OpId) -> &str {
        let result = self.workspace.model[op].results.first();
        brief(result.and_then(|&result| self.evidence.setup.names.name(result)).unwrap_or_default())
    }

    fn is_notable(layer: &Layer) -> bool {
        let gains = layer.recovery_db.is_none_or(|db| db >= NOTABLE_DB);
        layer.cause.as_ref().is_some_and(|cause| gains || cause.code == Cause::OVERFLOW)
    }

    /// The worst layer's fix, if it is worth making.
    pub fn first_remedy(&self) -> Option<&Remedy> {
        self.diagnosis.layers.first().filter(|layer| Self::is_notable(layer))?.remedies.first()
    }

    /// The output is poor, and one layer is to blame.
    pub fn culprit(&self) -> Option<&Layer> {
        let is_poor = self.measured.effect.score.db() < GOOD_DB;
        let stands_out = |layer: &Layer| {
            is_poor
                || layer.recovery_db.is_none_or(|db| {
                    db >= 4.0 * NOTABLE_DB && self.diagnosis.baseline.db() < 2.0 * GOOD_DB
                })
        };
        self.diagnosis.layers.first().filter(|layer| Self::is_notable(layer) && stands_out(layer))
    }

    /// The model overflows in fp16, which is not what was measured.
    pub fn would_overflow(&self) -> bool {
        self.diagnosis.overflow.is_some() && !self.evidence.setup.is_fp16()
    }

    /// The verdict and the figures.
    pub fn summary(&self) -> Vec<Block> {
        let (effect, measurement) = (&self.measured.effect, &self.measured.measurement);
        let db = effect.score.db();
        let state = match db {
            _ if db >= GOOD_DB => "close to the float model's",
            10.0.. => "noticeably off",
            _ => "ruined",
        };
        let state = match (measurement.matched, self.evidence.setup.recipe.base()) {
            (Some(_), _) => format!("The quantized model's output is {state}"),
            (None, Mode::Float) => format!("With this recipe the output is {state}"),
            (None, mode) => format!("In {mode} the output is {state}"),
        };
        let is_itself = db >= EXACT_DB && measurement.matched.is_none();
        let verdict = match (self.culprit(), self.unfixed.map(|before| before.score.db())) {
            (None, None) if is_itself && self.workspace.is_quantized() => {
                "This model is already quantized. To judge it, compare its float model with it."
                    .into()
            }
            (Some(layer), _) if db >= GOOD_DB => {
                format!("{state}, and most of its error comes from `{}`.", self.name(layer.op))
            }
            (Some(layer), _) => format!("{state}, and `{}` is the problem.", self.name(layer.op)),
            (None, _) if db >= GOOD_DB && self.would_overflow() => {
                format!("{state}. On a GPU, though, it overflows fp16.")
            }
            (None, Some(before)) if db >= GOOD_DB && db > before + NOTABLE_DB => {
                format!("Fixed. {state}.")
            }
            (None, _) if db >= GOOD_DB => format!("{state}. No layer needs a fix."),
            (None, _) => {
                format!("{state}, but no one layer is to blame: the error builds up over many.")
            }
        };
        let mut blocks = vec![Block::text(Tone::Verdict, verdict)];
        blocks.extend(figures(self.unfixed, effect));
        blocks.extend(measurement.matched.map(|(by_name, all)| {
            Block::text(
                Tone::Quiet,
                format!(
                    "{} matched: {by_name} by name, {} by structure.",
                    counted(all as u64, "tensor"),
                    all - by_name
                ),
            )
        }));
        blocks
    }

    /// The worst layers, each with its cause and its fixes.
    pub fn cards(&self, apply: Apply) -> Vec<Block> {
        let (mut blamed, mut blocks) = (Vec::new(), Vec::new());
        for layer in self.diagnosis.layers.iter().filter(|layer| Self::is_notable(layer)) {
            // The reader of an outlier suffers from it, and is no second fault.
            if blocks.len() < MOST_CARDS && !blamed.contains(&layer.op) {
                blocks.push(self.card(layer, apply, blocks.is_empty() && self.culprit().is_some()));
                blamed.extend(&layer.kept);
            }
        }
        blocks
    }

    pub fn fp16_check(&self, apply: Apply) -> Vec<Block> {
        let mut blocks = Vec::new();
        match &self.diagnosis.overflow {
            Some(_) if self.evidence.setup.is_fp16() => {}
            Some((layer, in_fp16)) => {
                let result = in_fp16
                    .map(|db| format!(", which leaves a signal to noise of {}", quality(Some(db))));
                let text = format!("In fp16 the model overflows{}.", result.unwrap_or_default());
                blocks.push(Block::text(Tone::Warning, text));
                blocks.push(self.card(layer, apply, self.culprit().is_none()));
            }
            None => blocks.push(Block::text(
                Tone::Quiet,
                "fp16 check: on these samples no tensor passes 65504.",
            )),
        }
        blocks
    }

    fn card(&self, layer: &Layer, apply: Apply, is_main: bool) -> Block {
        let title = format!("{} `{}`", self.workspace.op_title(layer.op), self.name(layer.op));
        let cause = layer.cause.as_ref().map(|cause| cause.message.clone()).unwrap_or_default();
        let mut blocks = vec![Block::Item(title, cause, self.workspace.go_to(layer.op))];
        for (position, remedy) in layer.remedies.iter().take(2).enumerate() {
            let (after, lead) = (remedy.db, if position == 0 { "To fix it," } else { "Or" });
            let cost =
                if remedy.ops_changed() == 0 { " Every op keeps its precision." } else { "" };
            let effect = format!(
                "{}\u{a0}→\u{a0}{}",
                quality(Some(after - remedy.gain_db)),
                quality(Some(after))
            );
            blocks.push(Block::text(
                Tone::Plain,
                format!("{lead} {}: {effect}.{cost}", describe_fixes(&remedy.fixes)),
            ));
            blocks.push(match apply {
                Some(apply) if is_main && position == 0 => {
                    Block::Controls(vec![Control::MainButton(button(remedy), apply(&remedy.fixes))])
                }
                Some(apply) => {
                    Block::Controls(vec![Control::Button(button(remedy), apply(&remedy.fixes))])
                }
                None => Block::Code(fix_flags(&remedy.fixes)),
            });
        }
        if let (Some(db), []) = (layer.recovery_db, &layer.remedies[..]) {
            let ops = counted(layer.kept.len() as u64, "op");
            blocks.push(Block::text(
                Tone::Plain,
                format!("With {ops} in float here, the output gains {db:.1} dB."),
            ));
        }
        Block::Card(blocks)
    }

    /// The first `rows` layers. `selected` is an op's function and number.
    pub fn table(&self, rows: usize, selected: Option<(usize, u32)>) -> Vec<Block> {
        let row = |layer: &Layer| Row {
            cells: vec![
                self.workspace.op_title(layer.op),
                layer.recovery_db.map_or("–".into(), |db| {
                    format!("{:+.1} dB", (10.0 * db).round() / 10.0 + 0.0)
                }),
                quality(layer.own_db),
                quality(layer.so_far_db),
            ],
            action: self.workspace.go_to(layer.op),
            is_current: selected == Some(self.place(layer.op)),
        };
        let columns = vec![
            Column::text("Layer"),
            Column::number("Recovery"),
            Column::number("Own"),
            Column::number("So far"),
        ];
        let table = Table {
            label: "Layers".into(),
            columns,
            rows: self.diagnosis.layers.iter().take(rows).map(row).collect(),
        };
        let legend = format!(
            "Recovery: what the output gains on up to {} with the layer in float, alone or with its readers. Own: its signal to noise from correct inputs. So far: the same in a whole run. Every 6\u{a0}dB halves the error.",
            counted(self.diagnosis.baseline.samples.into(), "sample")
        );
        vec![
            Block::heading("Layers, worst first"),
            Block::Table(table),
            Block::text(Tone::Quiet, legend),
        ]
    }

    /// Ops that could not run or be quantized, and rules that match nothing.
    pub fn warnings(&self) -> Vec<String> {
        let measurement = &self.measured.measurement;
        let reason = |&op: &OpId| {
            Some((measurement.left_float.get(&op.index())?.as_str(), "left float", self.name(op)))
        };
        let left = crate::workspace::quantize::grouped_notes(
            self.evidence.layers.iter().filter_map(reason),
        );
        let failures = self
            .evidence
            .calibration
            .failures
            .iter()
            .map(|failure| format!("{failure}. The error is measured before it."));
        let weighted = self.diagnosis.layers.iter().filter(|layer| {
            weight_uses(self.evidence.model, &self.evidence.model[layer.op]).next().is_some()
        });
        let (wrong, right): (Vec<_>, Vec<_>) =
            weighted.partition(|layer| layer.own_db.is_some_and(|db| db < 6.0));
        let stranger = (measurement.matched.is_some() && wrong.len() > right.len().max(1)).then(|| "Most layers are far off even from correct inputs, so the quantized model may not have been made from this float model.".to_owned());
        failures.chain(stranger).chain(measurement.warnings.iter().cloned()).chain(left).collect()
    }

    pub fn improvement(&self, improved: &Improved) -> Vec<Block> {
        let fixes = describe_fixes(&improved.fixes);
        let text = match improved.goal_db {
            Some(goal) if improved.effect.score.db() < goal => {
                format!("Nothing reaches {goal} dB. The nearest is to {fixes}.")
            }
            Some(goal) => format!("The cheapest way found to reach {goal} dB is to {fixes}."),
            None => format!("After the fix, which is to {fixes}:"),
        };
        [
            vec![Block::text(Tone::Plain, text)],
            figures(Some(&self.measured.effect), &improved.effect),
        ]
        .concat()
    }
}
