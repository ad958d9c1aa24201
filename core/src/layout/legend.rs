//! What a scene's colours mean. The page and exported pictures list the same.

use super::palette::{Color, Coloring};
use super::scene::Legend;
use crate::format::number;

const MOST_ENTRIES: usize = 64;

pub struct Section<'l> {
    pub heading: &'l str,
    /// The search field that finds an entry's ops, if there is one.
    pub field: Option<&'static str>,
    pub entries: Vec<Entry>,
    /// How many entries are left out.
    pub more: usize,
}

pub struct Entry {
    pub color: Color,
    pub name: String,
    /// 0 in a section with no field.
    pub ops: u32,
}

impl<'l> Section<'l> {
    fn new(heading: &'l str, field: Option<&'static str>, mut entries: Vec<Entry>) -> Self {
        entries.retain(|entry| field.is_none() || entry.ops > 0);
        let more = entries.len().saturating_sub(MOST_ENTRIES);
        entries.truncate(MOST_ENTRIES);
        Self { heading, field, entries, more }
    }
}

impl Legend {
    pub fn sections(&self, coloring: Coloring) -> Vec<Section<'_>> {
        let entry = |color, name: &str, ops| Entry { color, name: name.into(), ops };
        let devices = self.devices.iter().zip(self.device_colors());
        let devices = devices.map(|((name, ops), color)| entry(color, name, *ops));
        let precisions = (0..).zip(&self.precisions);
        let precisions =
            precisions.map(|(at, (name, _, ops))| entry(self.precision_color(at), name, *ops));
        let heading = if self.is_predicted { "Device (predicted)" } else { "Device" };
        let mut sections = vec![
            Section::new(heading, Some("device"), devices.collect()),
            Section::new("Inference type", Some("type"), precisions.collect()),
        ];
        match (coloring, &self.heat) {
            (Coloring::Heat, Some((label, ends))) => {
                let end = |at: usize| entry(Coloring::HEAT[at], &number(ends[at].into()), 0);
                sections.push(Section::new(label, None, vec![end(0), end(1)]));
            }
            (Coloring::Change, _) => {
                let changes = Coloring::CHANGES.map(|(_, name, color)| entry(color, name, 0));
                sections.push(Section::new("Compared", None, changes.into()));
            }
            _ => {}
        }
        sections
    }
}
