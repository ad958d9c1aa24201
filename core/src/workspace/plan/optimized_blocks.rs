//! A better plan in words, for the panel and the CLI.

use super::blocks::{Writer, duration, sentence};
use super::{Shown, WhatIf, keys};
use crate::format::{count, counted};
use crate::ir::OpId;
use crate::panel::{Action, Block, Column, Control, Row, Table, Tone};
use crate::workspace::Workspace;

/// The rewrites, and the assignment.
pub fn optimized_blocks(workspace: &Workspace, most: usize) -> [Vec<Block>; 2] {
    let writer = Writer::new(workspace, most);
    let what_if = workspace.what_if().map(|what_if| match what_if {
        Ok(what_if) => writer.what_if(what_if),
        Err(error) => vec![Block::text(Tone::Error, format!("{}.", sentence(&error.to_string())))],
    });
    [writer.rewrites(), what_if.unwrap_or_default()]
}

impl Writer<'_> {
    fn rewrites(&self) -> Vec<Block> {
        let (workspace, device) = (self.workspace, self.workspace.target_title());
        let Some(rewritten) = workspace.rewritten().filter(|_| workspace.tac_options().is_none())
        else {
            return Vec::new();
        };
        let (before, after) = (workspace.predicted_total(), workspace.planned().predicted_total());
        let mut blocks = vec![Block::heading("Rewrites")];
        blocks.push(match rewritten.applied.len() as u64 {
            0 if before.blockers == 0 => {
                Block::text(Tone::Plain, format!("None is needed: {device} refuses no op."))
            }
            0 if workspace.model.values.iter().any(|value| value.ty.element_count().is_none()) => Block::text(
                Tone::Plain,
                "No rewrite lowers the estimated time. Most need fixed shapes, so a model that is converted with a fixed batch may have more.",
            ),
            0 => Block::text(Tone::Plain, "No rewrite lowers the estimated time."),
            changed => Block::text(
                Tone::Verdict,
                format!(
                    "Rewriting {} puts {} of {} on {device}, and takes the estimate from {} to {}.",
                    counted(changed, "op"),
                    count(after.ops_on_target as u64),
                    counted(after.ops as u64, "op"),
                    duration(before.cost.total()),
                    duration(after.cost.total()),
                ),
            ),
        });
        if rewritten.applied.iter().any(|applied| applied.is_lossy) {
            blocks.push(Block::text(
                Tone::Warning,
                "Some ops change their inference type, so outputs round differently.",
            ));
        }
        let items = rewritten.applied.iter().take(self.most).map(|applied| {
            Block::Item(
                self.name(applied.op),
                format!("Becomes {}.", applied.how),
                self.workspace.go_to(applied.op),
            )
        });
        let items: Vec<Block> = items.chain(self.rest(rewritten.applied.len())).collect();
        blocks.extend((!items.is_empty()).then(|| Block::Fold("What changes".into(), items)));
        if let (Some((cap, cost)), Some(option)) =
            (rewritten.better_cap, &workspace.profile().partitions.option)
        {
            let note = format!(
                "With the delegate option `{option} = {cap}`, the estimate is {}.",
                duration(cost)
            );
            let set = Action::set(&keys::cap(&workspace.profile().name), cap.to_string());
            blocks.extend([
                Block::text(Tone::Plain, note),
                Block::Controls(vec![Control::Button(
                    format!("Allow {}", counted(cap as u64, "partition")),
                    set,
                )]),
            ]);
        }
        blocks
    }

    fn what_if(&self, WhatIf { best, picked }: &WhatIf) -> Vec<Block> {
        let (workspace, planned) = (self.workspace, self.workspace.planned());
        let title = if best.is_optimal { "Optimal" } else { "Best found" };
        let mut readings = vec![(
            picked.as_ref().map_or("Predicted", |_| "Annotated").into(),
            self.cost(planned.predicted_total().cost.total()),
        )];
        readings.extend(picked.as_ref().map(|(_, cost)| ("TAC's pick".into(), self.cost(*cost))));
        readings.push((title.into(), self.cost(best.cost)));
        let proof = match best.is_optimal {
            true => "No plan within the cap and the pins costs less.".into(),
            false => format!("No plan costs less than {}.", self.cost(best.lower_bound)),
        };
        let note = format!(
            "A device and an inference type for each op. No runtime can be told to follow it. {proof}"
        );
        let mut blocks = vec![
            Block::heading("Best assignment (what-if)"),
            Block::Readings(readings),
            Block::text(Tone::Quiet, note),
        ];
        let label = |shown: Shown, op: OpId| {
            let assigned = workspace.assigned(shown, op)?;
            let ty = assigned
                .inference_type
                .map(|ty| format!(" {}", ty.name().trim_start_matches("QUANTIZED_")));
            Some(format!("{}{}", assigned.device, ty.unwrap_or_default()))
        };
        let mut predicted = vec![None; planned.model.ops.len()];
        for partition in planned.reports().iter().flat_map(|report| &report.partitions) {
            partition.ops.iter().for_each(|op| predicted[op.index()] = Some(&partition.device));
        }
        let moves =
            workspace.functions.iter().flat_map(|function| &function.ops).filter_map(|&op| {
                let (from, to) =
                    (predicted[workspace.heir(op)?.index()]?.to_string(), label(Shown::Best, op)?);
                let from = label(Shown::Picked, op).unwrap_or(from);
                (from != to).then_some((op, from, to))
            });
        let moves: Vec<_> = moves.collect();
        let row = |(op, from, to): &(OpId, String, String)| Row {
            cells: vec![self.name(*op), from.clone(), to.clone()],
            action: self.workspace.go_to(*op),
            ..Row::default()
        };
        let columns = ["Op", picked.as_ref().map_or("Predicted", |_| "TAC's pick"), title]
            .map(Column::text)
            .into();
        let table = Table {
            label: "Ops that differ".into(),
            columns,
            rows: moves.iter().take(self.most).map(row).collect(),
        };
        let inner = [Block::Table(table)].into_iter().chain(self.rest(moves.len())).collect();
        blocks.extend((!moves.is_empty()).then(|| {
            Block::Fold(format!("{} would differ", counted(moves.len() as u64, "op")), inner)
        }));
        blocks
    }
}
