//! A prediction in words, for the panel and the CLI.

use super::keys;
use crate::format::{count, counted, number, scaled};
use crate::ir::OpId;
use crate::panel::{Action, Block, Column, Row, Table, Tone};
use crate::place::HOST;
use crate::place::report::{Blocker, Coverage, Gain, Kind, Partition};
use crate::workspace::Workspace;

/// To three digits.
pub fn duration(microseconds: f64) -> String {
    let (amount, unit) = match microseconds.abs() {
        ..999.5 => (microseconds, "µs"),
        ..999_500.0 => (microseconds / 1e3, "ms"),
        _ => (microseconds / 1e6, "s"),
    };
    let step = if amount.abs() >= 100.0 {
        1.0
    } else if amount.abs() >= 10.0 {
        10.0
    } else {
        100.0
    };
    format!("{} {unit}", number((amount * step).round() / step))
}

/// Never 0% or 100% for what is not.
fn whole_percent(share: f32) -> String {
    match share {
        0.0 | 1.0 | 0.005..0.995 => format!("{}%", (share * 100.0).round() as u32),
        ..0.5 => "under 1%".into(),
        _ => "over 99%".into(),
    }
}

impl Workspace {
    /// As it stands in a sentence, such as `the GPU`.
    pub(in crate::workspace) fn target_title(&self) -> String {
        let Some(options) = self.tac_options() else { return self.profile().title().into() };
        let devices = options.devices.iter().filter(|&device| device != HOST);
        let devices: Vec<&str> = devices.map(|device| device.as_str()).collect();
        if devices.is_empty() { "an accelerator".into() } else { devices.join(" or ") }
    }
}

pub(super) struct Writer<'w> {
    pub workspace: &'w Workspace,
    /// The most entries of one list.
    pub most: usize,
}

impl<'w> Writer<'w> {
    pub fn new(workspace: &'w Workspace, most: usize) -> Self {
        Self { workspace, most }
    }

    pub fn cost(&self, cost: f64) -> String {
        match self.workspace.tac_options() {
            Some(_) if cost < 1e3 => format!("{} units", number(cost)),
            Some(_) => format!("{} units", scaled(cost as u64, "")),
            None => duration(cost),
        }
    }

    pub fn name(&self, op: OpId) -> String {
        let (name, functions) = (self.workspace.op_title(op), &self.workspace.functions);
        if functions.len() == 1 {
            name
        } else {
            format!("{name} in @{}", functions[self.workspace.function_of(op)].name)
        }
    }

    /// Says how many of a list are left out, with a button for more.
    pub fn rest(&self, total: usize) -> Option<Block> {
        let more = Action::set(keys::ROWS, self.most.saturating_mul(5).to_string());
        let left = total.checked_sub(self.most).filter(|&left| left > 0)?;
        Some(Block::link(format!("Show more ({} left)", count(left as u64)), more))
    }

    /// None if fixing them wins nothing.
    fn gain(&self, blockers: &str, gain: Gain) -> Option<String> {
        let (ops, target) =
            (counted(gain.ops.unsigned_abs(), "more op"), self.workspace.target_title());
        let effect = match (gain.ops, gain.cost) {
            (1.., 0.0..) => format!("put {ops} on {target} and save {}", duration(gain.cost)),
            (1.., _) => format!("put {ops} on {target} but add {}", duration(-gain.cost)),
            (_, saved) if saved > 0.0 => format!("save {}", duration(saved)),
            _ => return None,
        };
        Some(format!(" Fixing {blockers} would {effect}."))
    }

    fn summary(&self, total: &Coverage) -> Vec<Block> {
        let (workspace, device) = (self.workspace, self.workspace.target_title());
        let [on_target, all] = [total.ops_on_target, total.ops].map(|ops| ops as u64);
        let mut verdict =
            format!("{} of {} would run on {device}", count(on_target), counted(all, "op"));
        verdict += &match (total.blockers as u64, total.stranded as u64) {
            (0, _) => ".".into(),
            (blockers, 0) => format!(". It refuses {}.", count(blockers)),
            (blockers, stranded) => {
                format!(". It refuses {}, which strands {} more.", count(blockers), count(stranded))
            }
        };
        let mut blocks = vec![
            Block::text(Tone::Verdict, verdict),
            Block::Share(
                format!("{} of the ops", whole_percent(total.op_share())),
                total.op_share(),
            ),
        ];
        let macs = format!(
            "{} of the work ({})",
            whole_percent(total.mac_share()),
            scaled(total.macs, "MACs")
        );
        blocks.extend((total.macs > 0).then(|| Block::Share(macs, total.mac_share())));
        let is_tac = workspace.tac_options().is_some();
        blocks.push(Block::Readings(vec![
            (
                if is_tac { "TAC's cost" } else { "Estimated time" }.into(),
                self.cost(total.cost.total()),
            ),
            (format!("{HOST} alone"), self.cost(total.host_only)),
            (
                if is_tac { "Subgraphs" } else { "Partitions" }.into(),
                count(total.partitions as u64),
            ),
        ]));
        if !is_tac && total.host_only < total.cost.total() {
            let note = "The CPU alone is estimated to be faster: handing work over costs more than it saves.";
            blocks.push(Block::text(Tone::Warning, note));
        }
        if let Some((option, value)) = workspace.delegate_option() {
            blocks.extend([
                Block::text(Tone::Plain, "This needs a delegate option:"),
                Block::Code(format!("{option} = {value}")),
            ]);
        } else if !is_tac && workspace.profile().partitions.max != workspace.default_cap() {
            blocks.push(Block::text(
                Tone::Warning,
                "What-if: this runtime has no option that sets the most partitions.",
            ));
        }
        blocks
    }

    fn blockers(&self) -> Vec<Block> {
        let reports = self.workspace.reports();
        let worth = |gain: Option<Gain>| gain.map_or(f64::NEG_INFINITY, |gain| gain.cost);
        let mut blockers: Vec<&Blocker> =
            reports.iter().flat_map(|report| &report.blockers).collect();
        blockers.sort_by(|a, b| b.worth().total_cmp(&a.worth()));
        let mut last_shared = None;
        let item = |blocker: &&Blocker| {
            let strands = (blocker.stranded > 0)
                .then(|| format!(" It strands {}.", counted(blocker.stranded as u64, "op")));
            let gain = match (blocker.gain, blocker.gap) {
                (alone, Some((count, shared))) if blocker.worth() > worth(alone) => {
                    let others = counted(count as u64 - 1, "blocker");
                    let text = self.gain(&format!("it and the {others} beside it"), shared);
                    // The others follow, and need not each say so again.
                    text.filter(|text| last_shared.replace(text.clone()).as_ref() != Some(text))
                }
                (alone, _) => alone.and_then(|gain| self.gain("it", gain)),
            };
            let note = format!(
                "{}.{}{}",
                sentence(&blocker.reason),
                strands.unwrap_or_default(),
                gain.unwrap_or_default()
            );
            Block::Item(self.name(blocker.op), note, self.workspace.go_to(blocker.op))
        };
        let mut blocks = Vec::new();
        if let Some(first) = blockers.first() {
            blocks.push(Block::heading(if first.kind.is_some() {
                "Blockers, the costliest first"
            } else {
                "Refused ops"
            }));
            blocks
                .extend(blockers.iter().take(self.most).map(item).chain(self.rest(blockers.len())));
        }
        let mut kinds: Vec<&Kind> = reports
            .iter()
            .flat_map(|report| &report.kinds)
            .filter(|kind| kind.ops.len() > 1)
            .collect();
        kinds.sort_by(|a, b| worth(b.gain).total_cmp(&worth(a.gain)));
        let item = |kind: &&Kind| {
            let gain = kind.gain.and_then(|gain| self.gain("all", gain)).unwrap_or_default();
            let title =
                format!("{} like {}", counted(kind.ops.len() as u64, "op"), self.name(kind.ops[0]));
            Block::Item(
                title,
                format!("{}.{gain}", sentence(&kind.limit)),
                self.workspace.go_to(kind.ops[0]),
            )
        };
        blocks.extend((!kinds.is_empty()).then(|| Block::heading("Blockers that share a limit")));
        blocks.extend(kinds.iter().take(self.most).map(item).chain(self.rest(kinds.len())));
        blocks
    }

    fn partitions(&self, total: &Coverage) -> Vec<Block> {
        let all = self.workspace.reports().iter().flat_map(|report| &report.partitions);
        let row = |partition: &Partition| {
            let ty = partition
                .inference_type
                .map(|ty| format!(" {}", ty.name().trim_start_matches("QUANTIZED_")));
            let cells = [
                format!("{}{}", partition.device, ty.unwrap_or_default()),
                count(partition.ops.len() as u64),
                scaled(partition.bytes_in, "B"),
                scaled(partition.bytes_out, "B"),
                self.cost(partition.cost).trim_end_matches(" units").into(),
            ];
            Row {
                cells: cells.into(),
                action: partition.ops.first().and_then(|&op| self.workspace.go_to(op)),
                ..Row::default()
            }
        };
        let [label, cost] = if self.workspace.tac_options().is_some() {
            ["Subgraphs", "Cost"]
        } else {
            ["Partitions", "Est. time"]
        };
        let numbers = ["Ops", "Crosses in", "Crosses out", cost].map(Column::number);
        let columns = [Column::text("Device")].into_iter().chain(numbers).collect();
        let table = Table {
            label: label.into(),
            columns,
            rows: all.clone().take(self.most).map(row).collect(),
        };
        // With it, the column adds up to the total.
        let overhead = total.cost.transfer + total.cost.partitions;
        let overhead = (overhead > 0.0 && self.workspace.tac_options().is_none())
            .then(|| Block::facts([("Crossings and starting partitions", duration(overhead))]));
        [Block::heading(format!("{label}, in running order")), Block::Table(table)]
            .into_iter()
            .chain(self.rest(all.count()))
            .chain(overhead)
            .collect()
    }
}

pub(super) fn sentence(reason: &str) -> String {
    let mut characters = reason.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// The summary, and the details. Lists end after `most` entries.
pub fn prediction_blocks(workspace: &Workspace, most: usize) -> [Vec<Block>; 2] {
    let (writer, total) = (Writer::new(workspace, most), workspace.predicted_total());
    if total.ops == 0 {
        return [vec![Block::text(Tone::Plain, "There is no TFLite op to place.")], Vec::new()];
    }
    let basis = match (workspace.tac_options(), workspace.measured_ops() as u64) {
        (Some(_), _) => "Its units are not times.".into(),
        (_, 0) => "Times are estimates, from MACs, bytes moved and a price per partition.".into(),
        (_, measured) => format!(
            "The {HOST} times of {} are measured; the rest are estimates.",
            counted(measured, "op")
        ),
    };
    let several = if workspace.reports().len() > 1 { " Each function counts once." } else { "" };
    let note = Block::text(
        Tone::Quiet,
        format!("Predicted for {}. {basis}{several}", workspace.runtime()),
    );
    [writer.summary(&total), [writer.blockers(), writer.partitions(&total), vec![note]].concat()]
}
