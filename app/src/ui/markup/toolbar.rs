//! The top bar and its menus.

use super::super::choices::{PROFILE, TARGET, TARGETS};
use super::super::{App, Session, Source};
use crate::protocol::Task;
use crate::widgets::{button, el, icon_button, rich_button, select, text, toggle};
use litelens::format::count;
use litelens::workspace::{Format, TableQuery};
use web_sys::{HtmlElement, HtmlInputElement};
use yew::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Menu {
    Samples,
    Overlay,
    Export,
}

/// It opens on the Accuracy panel.
pub const RUINED_SAMPLE: &str = "shapes-outlier.tflite";

/// Each with its file in `www/samples`, and what it shows.
const SAMPLES: [(&str, &str, &str); 8] = [
    ("Ruined by int8", RUINED_SAMPLE, "Find the guilty layer, and fix it"),
    ("GPU blocker", "gpu-blocker.mlir", "One op strands the rest on the CPU"),
    ("Trained CNN", "shapes-cnn.tflite", "Float weights to quantize, live"),
    ("TAC placement", "tac-placement.mlir", "CPU and GPU; float, int8 and hybrid"),
    ("Quantized LSTM", "quantized-lstm.tflite", "A fully integer recurrent layer"),
    ("TPU replicate", "tpu-replicate.mlir", "Launches on replicated cores"),
    ("Executor loop", "executor-loop.mlir", "Islands, control edges and a back edge"),
    ("Quantized StableHLO", "quantized-stablehlo.mlir", "Quantized types in another dialect"),
];

impl App {
    pub(super) fn samples(&self) -> Vec<Html> {
        let sample = |(name, file, about): (&'static str, &'static str, &'static str)| {
            rich_button(
                "item",
                vec![text("strong", "", name), text("small", "", about)],
                None,
                None,
                self.click(move |app| app.host.fetch_model(file, true)),
            )
        };
        SAMPLES.into_iter().map(sample).collect()
    }

    pub(super) fn open_button(&self, class: &'static str, label: &'static str) -> Html {
        let picker = self.nodes.picker.clone();
        button(
            class,
            label,
            Callback::from(move |_| {
                picker.cast::<HtmlElement>().iter().for_each(HtmlElement::click)
            }),
        )
    }

    pub(super) fn toolbar(&self) -> Html {
        // On `input`, not `change`, so that `data-state` has left `ready` before a script can look.
        let (open, host) = (
            self.on(|app, file: web_sys::File| {
                app.open(Source::new(file.clone().into(), file.name(), None))
            }),
            self.host.clone(),
        );
        let oninput = Callback::from(move |event: InputEvent| {
            let input: HtmlInputElement = event.target_unchecked_into();
            if let Some(file) = input.files().and_then(|files| files.get(0)) {
                host.set_state("loading", "");
                open.emit(file);
                // So that the same file can be picked again.
                input.set_value("");
            }
        });
        let mut items = vec![
            text("span", "brand", "LiteLens"),
            html! { <input type="file" hidden=true aria-label="Model file" ref={&self.nodes.picker} {oninput} /> },
            self.open_button("", "Open"),
            self.menu(Menu::Samples, "Samples", || self.samples()),
            self.earlier
                .as_ref()
                .map(|earlier| button("link crumb", &earlier.source.name, self.click(App::go_back)))
                .unwrap_or_default(),
            text("span", "file", self.session.as_ref().map_or("", |session| &session.source.name)),
        ];
        items.push(el(
            "div",
            "tools",
            self.session.iter().flat_map(|session| self.model_tools(session)).collect(),
        ));
        items.push(icon_button(
            "◐",
            "Switch between light and dark",
            self.click(|app| app.host.toggle_theme()),
        ));
        items.push(button(
            "expands",
            "Full screen",
            self.click(|app| app.host.toggle_full_screen()),
        ));
        el("header", "toolbar", items)
    }

    fn menu(&self, menu: Menu, label: &'static str, items: impl FnOnce() -> Vec<Html>) -> Html {
        let is_open = self.menu == Some(menu);
        let mut parts = vec![toggle(
            "opens",
            label,
            is_open,
            self.click(move |app| {
                app.menu = (!is_open).then_some(menu);
                app.expect_job();
            }),
        )];
        if is_open {
            parts.extend([
                html! { <div class="backdrop" onclick={self.click(|app| app.menu = None)} /> },
                el("div", "items", items()),
            ]);
        }
        el("div", if menu == Menu::Samples { "menu" } else { "menu end" }, parts)
    }

    fn model_tools(&self, session: &Session) -> [Html; 7] {
        let item = |label: &str, action: fn(&mut App)| button("item", label, self.click(action));
        let overlays = || {
            vec![
                item("Colour by a CSV of per-op numbers…", |app| app.pick_for(Task::Overlay)),
                item("Compare with an earlier model…", |app| {
                    app.pick_for(|_, name| Task::Compare(name))
                }),
            ]
        };
        let exports = || {
            vec![
                item("Model as .tflite", |app| app.export(Task::Export(Format::Tflite), ".tflite")),
                item("Model as .mlir", |app| app.export(Task::Export(Format::Mlir), ".mlir")),
                text("p", "hint", "Both leave out the panels' changes."),
                item("Graph as SVG", App::export_svg),
                item("Graph as PNG", App::export_png),
                item("Op table as CSV", App::export_csv),
            ]
        };
        let shows_editor = session.editor.is_shown;
        [
            self.target_choice(session),
            self.search_box(session),
            toggle("", "MLIR", shows_editor, self.click(move |app| app.show_editor(!shows_editor))),
            toggle("", "Table", session.table.is_some(), self.click(App::toggle_table)),
            self.menu(Menu::Overlay, "Overlay", overlays),
            self.menu(Menu::Export, "Export", exports),
            button("", "Link", self.click(App::copy_link)),
        ]
    }

    fn target_choice(&self, session: &Session) -> Html {
        let choices = &session.settings.choices;
        let mut labels: Vec<String> = TARGETS.map(|row| row.1.into()).into();
        labels.extend(choices.get(PROFILE).map(|_| "Your profile".into()));
        let named = TARGETS.iter().position(|row| Some(row.0) == choices.get(TARGET));
        let chosen = if labels.len() > TARGETS.len() { TARGETS.len() } else { named.unwrap_or(0) };
        let choose = self.on(|app, choice: usize| {
            if let Some((name, _)) = TARGETS.get(choice) {
                app.choose(
                    &[(TARGET.into(), (*name).into()), (PROFILE.into(), String::new())],
                    false,
                );
            }
        });
        select("Target", labels, chosen, choose)
    }

    /// The rows that the table shows: sorted, and narrowed by the search.
    fn export_csv(&mut self) {
        let Some(session) = &self.session else { return };
        let query =
            session.table.as_ref().map_or_else(TableQuery::default, |(query, _)| query.clone());
        self.export(Task::Csv(session.settings.view.function, query), "-ops.csv");
    }

    fn toggle_table(&mut self) {
        if let Some(session) = &mut self.session {
            session.table = session.table.is_none().then(Default::default);
            session.change_table(|_| {});
        }
        self.show_link(false);
    }

    fn search_box(&self, session: &Session) -> Html {
        let oninput = self
            .on(App::search)
            .reform(|event: InputEvent| event.target_unchecked_into::<HtmlInputElement>().value());
        let step = self.on(App::next_match);
        let onkeydown = Callback::from(move |event: KeyboardEvent| {
            if event.key() == "Enter" {
                step.emit(event.shift_key());
            }
        });
        let status = match (&session.query_error, &session.found) {
            (Some(error), _) => error.clone(),
            (_, Some(found)) => format!("{} found", count(found.ops.len() as u64)),
            _ => String::new(),
        };
        html! {
            <div class="search">
                <input type="search" aria-label="Search" placeholder="Search name, op, type, /regex/" spellcheck="false"
                    ref={&self.nodes.search} value={session.query.clone()} {oninput} {onkeydown} />
                <span role="status">{ status }</span>
            </div>
        }
    }
}
