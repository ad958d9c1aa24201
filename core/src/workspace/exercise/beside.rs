//! Runs every feature that reads what a user gives beside a model.

use crate::panel::{Attachment, Context, Topic};
use crate::quant::Recipe;
use crate::samples::Options;
use crate::workspace::plan::keys;
use crate::workspace::quantize::RECIPE;
use crate::workspace::{Marks, Metric, TableQuery, View, Workspace, exercise};

impl Workspace {
    /// Must return, without a panic, for any bytes. Their first line says what the rest is:
    /// `recipe`, `profile`, `times`, `overlay`, `labels`, `samples`, `search`, `model`, or else a
    /// link's settings, one `key=value` to a line. `samples` suit the model.
    #[doc(hidden)]
    pub fn exercise_beside(&mut self, samples: &[u8], bytes: &[u8]) {
        let (kind, content) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |at| at + 1));
        let (text, mut context) = (String::from_utf8_lossy(content), Context::default());
        let mut attach = |key: &str, bytes: &[u8]| {
            let (name, content) = (format!("{key}.npy"), bytes.to_vec().into());
            context.attachments.push(Attachment { key: key.into(), name, id: 1, content });
        };
        attach("samples", if kind == b"samples\n" { content } else { samples });
        let topics: &[Topic] = match kind {
            b"model\n" => return exercise(content),
            b"overlay\n" => return self.exercise_overlay(content),
            b"search\n" => {
                _ = self.search(&View::default(), &text);
                _ = self.table_page(0, &TableQuery { search: text.into(), ..Default::default() });
                return;
            }
            b"recipe\n" => {
                let Ok(recipe) = Recipe::parse(&text) else { return };
                assert_eq!(Recipe::parse(&recipe.to_json()), Ok(recipe), "{text}");
                context.settings.set(RECIPE, &text);
                &[Topic::Quantize, Topic::Accuracy]
            }
            b"profile\n" => {
                context.settings.set(keys::PROFILE, &text);
                &[Topic::Placement, Topic::Quantize]
            }
            b"times\n" => {
                attach(keys::TIMES, content);
                &[Topic::Placement]
            }
            b"labels\n" => {
                attach("labels", content);
                &[Topic::Accuracy]
            }
            b"samples\n" => &[Topic::Accuracy],
            _ => {
                let settings = text.lines().filter_map(|line| line.split_once('='));
                settings.for_each(|(key, value)| context.settings.set(key, value));
                if Options::read(&context.settings).is_ok_and(|options| is_long(&options)) {
                    return;
                }
                context.attachments.retain(|_| context.settings.get("random").is_none());
                context.op = Some((content.len() % 8) as u32);
                &[Topic::Placement, Topic::Quantize, Topic::Accuracy]
            }
        };
        topics.iter().for_each(|&topic| self.follow_panel(topic, context.clone()));
    }

    fn exercise_overlay(&mut self, csv: &[u8]) {
        for (label, numbers) in self.overlay(0, csv).into_iter().flat_map(|found| found.columns) {
            self.set_marks(Marks { label, numbers: vec![numbers], ..Marks::default() });
            _ = self.scene(&View { metric: Some(Metric::Overlay), ..View::default() });
        }
    }
}

/// The user has asked for much work, which is no hang.
fn is_long(options: &Options) -> bool {
    let elements = |shape: &[i64]| shape.iter().fold(1i64, |all, &size| all.saturating_mul(size));
    options.random.is_some_and(|count| (9..=1 << 24).contains(&count))
        || options.shapes.iter().any(|(_, shape)| (1 << 12..1 << 28).contains(&elements(shape)))
}
