//! The element's attributes. Each takes effect when it changes, and again for each new model.

use super::choices::{PROFILE, TARGET};
use super::{App, Notice, link};
use crate::protocol::Tab;
use litelens::layout::Theme;
use litelens::workspace::Topic;

/// Each with its name in `panels` and in links, and its label.
pub const TABS: [(&str, &str, Tab); 6] = [
    ("model", "Model", Tab::Model),
    ("op", "Op", Tab::Op),
    ("placement", "Placement", Tab::Topic(Topic::Placement)),
    ("quantize", "Quantize", Tab::Topic(Topic::Quantize)),
    ("accuracy", "Accuracy", Tab::Topic(Topic::Accuracy)),
    ("findings", "Findings", Tab::Topic(Topic::Findings)),
];

pub fn tab_named(name: &str) -> Option<Tab> {
    TABS.iter().find(|row| row.0 == name).map(|row| row.2)
}

impl App {
    pub fn set_attribute(&mut self, name: &str, value: &str) {
        if self.attributes.get(name).unwrap_or_default() == value {
            return;
        }
        self.attributes.set(name, value);
        match name {
            "theme" => {
                self.theme = if value == "dark" { Theme::Dark } else { Theme::Light };
                self.show_panel(None, false);
            }
            _ => self.follow_attribute(name),
        }
    }

    pub(super) fn follow_attributes(&mut self) {
        for name in ["color-by", "function", "op", "panels"] {
            if self.attributes.get(name).is_some() {
                self.follow_attribute(name);
            }
        }
    }

    fn follow_attribute(&mut self, name: &str) {
        let value = self.attributes.get(name).unwrap_or_default().to_owned();
        let Some(session) = &self.session else { return };
        let mut settings = session.settings.clone();
        let mut is_known = true;
        match name {
            TARGET => {
                settings.choices.set(TARGET, &value);
                settings.choices.set(PROFILE, "");
            }
            "color-by" => {
                let named = link::coloring_named(&value);
                is_known = named.is_some();
                (settings.coloring, settings.view.metric) =
                    (named.map(|named| named.0), named.and_then(|named| named.1));
            }
            "function" => {
                let mut names = session.overview.functions.iter().map(|function| &function.name);
                let function = names.position(|name| name == value.trim_start_matches('@'));
                is_known = function.is_some();
                settings.view = settings.view.of(function.unwrap_or(session.overview.main));
            }
            "op" => {
                let count = session.function().map_or(0, |function| function.ops);
                let op = value.parse().ok().filter(|&op: &u32| (op as usize) < count);
                is_known = op.is_some();
                match op {
                    Some(op) => self.go_to_op(op),
                    None => self.deselect(),
                }
            }
            "panels" => {
                let current = session.tab;
                if !self.offers(current) {
                    let first = value.split([' ', ',']).find_map(tab_named);
                    first.into_iter().for_each(|tab| self.show_tab(tab));
                }
            }
            _ => {}
        }
        if !is_known && !value.is_empty() {
            self.notice = Some(Notice::Error(format!("There is no `{name}=\"{value}\"` to show.")));
        }
        self.apply_settings(settings);
    }

    /// Whether `panels` allows a tab.
    pub(super) fn offers(&self, tab: Tab) -> bool {
        let is_listed =
            |names: &str| names.split([' ', ',']).any(|name| tab_named(name) == Some(tab));
        self.attributes.get("panels").is_none_or(|names| {
            is_listed(names) || (names != "none" && !TABS.iter().any(|row| row.2 == tab))
        })
    }

    pub(super) fn is_dark(&self) -> bool {
        self.theme == Theme::Dark
    }
}
