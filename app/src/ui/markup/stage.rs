//! The graph, with its controls and its legend.

use super::super::link::{COLORINGS, GROUPINGS};
use super::super::{App, Session, Source};
use crate::widgets::{button, el, icon_button, rich_button, select, swatch, text};
use litelens::format::{count, counted};
use litelens::layout::{Coloring, Entry, Grouping, Node, Section};
use litelens::workspace::Metric;
use yew::prelude::*;

/// A list of functions longer than this shows only those around the current one.
const MOST_CHOICES: usize = 2000;

impl App {
    pub(super) fn stage(&self) -> Html {
        let session = self.session.as_ref();
        let mut over_graph = vec![if session.is_none() || self.is_rehearsing {
            self.welcome()
        } else {
            Html::default()
        }];
        if let Some(session) = session.filter(|session| !session.is_awaited) {
            over_graph.extend([self.legend(session), self.zoom_buttons(), self.emptiness()]);
        }
        let selected = session
            .and_then(|session| session.focus.as_ref())
            .map(|focus| format!("Selected {}", focus.title));
        html! {
            <div class="stage">
                { session.map(|session| self.view_bar(session)).unwrap_or_default() }
                <div class="graph">
                    <canvas class="main" ref={&self.nodes.canvas} tabindex={session.map(|_| "0")} role="application"
                        aria-label="Op graph. Arrow keys move between nodes, and Enter opens a group or a call. The Table button lists the same ops." />
                    <canvas class="minimap" ref={&self.nodes.minimap} aria-hidden="true" />
                    { el("div", "", over_graph) }
                    <span class="unseen" aria-live="polite">{ selected.unwrap_or_default() }</span>
                </div>
                { session.map(|session| self.table(session)).unwrap_or_default() }
            </div>
        }
    }

    fn welcome(&self) -> Html {
        let drop_zone = vec![
            text("p", "", "Drop a .tflite or .mlir file here, or paste MLIR text"),
            self.open_button("primary", "Choose a file"),
            text("small", "", "Your model stays on this computer. Nothing is uploaded."),
        ];
        let parts = vec![
            text(
                "h1",
                "",
                "See where each op of your model runs, in what precision, and what quantizing it costs.",
            ),
            el("div", "dropzone", drop_zone),
            text("h2", "", "Or try a sample"),
            el("div", "samples", self.samples()),
        ];
        el("div", "welcome", vec![el("div", "", parts)])
    }

    fn emptiness(&self) -> Html {
        if self.graph.scene().nodes.is_empty() {
            text("p", "empty", "There are no ops here.")
        } else {
            Html::default()
        }
    }

    fn zoom_buttons(&self) -> Html {
        let buttons = vec![
            icon_button("+", "Zoom in", self.click(|app| app.graph.zoom_by(1.4))),
            icon_button("−", "Zoom out", self.click(|app| app.graph.zoom_by(1.0 / 1.4))),
            button("", "Fit", self.click(|app| app.graph.fit())),
        ];
        el("div", "zoom", buttons)
    }

    fn view_bar(&self, session: &Session) -> Html {
        let has_groups =
            self.graph.scene().nodes.iter().any(|node| node.is(Node::FRAME | Node::STACK));
        let open_all = |label, is_open| {
            if !has_groups {
                return Html::default();
            }
            button(
                "",
                label,
                self.click(move |app| {
                    app.change_settings(|settings| {
                        (settings.view.all_open, settings.view.toggled) =
                            (Some(is_open), Vec::new())
                    })
                }),
            )
        };
        let grouping = session
            .settings
            .view
            .grouping_for(session.function().map_or(0, |function| function.ops));
        let regroup = self.on(|app, choice: usize| {
            let grouping: Grouping = GROUPINGS[choice].2;
            app.change_settings(|settings| {
                (settings.view.grouping, settings.view.all_open, settings.view.toggled) =
                    (Some(grouping), None, Vec::new())
            });
        });
        let controls = vec![
            el("nav", "crumbs", self.breadcrumb(session)),
            self.coloring_choice(session),
            select(
                "Group",
                GROUPINGS.map(|row| row.1.to_owned()).into(),
                grouping as usize,
                regroup,
            ),
            open_all("Expand all", true),
            open_all("Collapse all", false),
            if session.undo.is_empty() {
                Html::default()
            } else {
                button("", "Undo", self.click(|app| app.undo(false)))
            },
        ];
        el("div", "viewbar", controls)
    }

    fn breadcrumb(&self, session: &Session) -> Vec<Html> {
        let (functions, current) = (&session.overview.functions, session.settings.view.function);
        let mut crumbs = Vec::new();
        if !session.members.is_empty() {
            let source = session.source.clone();
            crumbs.push(select(
                "Model",
                session.members.clone(),
                source.member,
                self.on(move |app, member| app.open(Source { member, ..source.clone() })),
            ));
        }
        for &caller in &session.callers {
            crumbs.push(button(
                "link crumb",
                format!("@{}", functions[caller].name),
                self.click(move |app| app.show_function(caller, false)),
            ));
        }
        if functions.len() < 2 {
            return crumbs;
        }
        let has_modules = functions.iter().any(|function| function.module != functions[0].module);
        let first = current.saturating_sub(MOST_CHOICES / 2);
        let names = functions.iter().skip(first).take(MOST_CHOICES).map(|function| {
            let module =
                if has_modules { format!("module {}: ", function.module) } else { String::new() };
            format!("{module}@{} ({})", function.name, counted(function.ops as u64, "op"))
        });
        crumbs.push(select(
            "Function",
            names.collect(),
            current - first,
            self.on(move |app, choice: usize| app.show_function(first + choice, false)),
        ));
        crumbs
    }

    fn coloring_choice(&self, session: &Session) -> Html {
        // Each with its label, and its column if it is an overlay's.
        let mut options: Vec<(&str, Coloring, Option<Metric>, usize)> =
            COLORINGS.iter().map(|row| (row.1, row.2, row.3, 0)).collect();
        options.extend(
            session.heat.as_deref().map(|label| (label, Coloring::Heat, Some(Metric::Panel), 0)),
        );
        let columns =
            session.overlay.iter().flat_map(|(_, overlay)| overlay.columns.iter().enumerate());
        options.extend(columns.map(|(column, (heading, _))| {
            (heading.as_str(), Coloring::Heat, Some(Metric::Overlay), column)
        }));
        options.extend(session.changes.as_ref().map(|_| ("Changes", Coloring::Change, None, 0)));
        let chosen = options.iter().position(|&(_, coloring, metric, column)| {
            coloring == session.coloring()
                && (metric.is_none() || metric == session.settings.view.metric)
                && (metric != Some(Metric::Overlay) || column == session.settings.column)
        });
        let effects: Vec<_> = options.iter().map(|option| (option.1, option.2, option.3)).collect();
        let choose = self.on(move |app, choice: usize| {
            let (coloring, metric, column) = effects[choice];
            app.change_settings(|settings| {
                (settings.coloring, settings.view.metric, settings.column) =
                    (Some(coloring), metric, column)
            })
        });
        select(
            "Colour",
            options.iter().map(|option| option.0.into()).collect(),
            chosen.unwrap_or(0),
            choose,
        )
    }

    fn legend(&self, session: &Session) -> Html {
        let entry = |field: Option<&str>, Entry { color, name, ops }| {
            let mut parts = vec![swatch(color, field == Some("type")), text("span", "name", &name)];
            let Some(field) = field else { return el("div", "entry", parts) };
            parts.push(text("span", "count", count(ops.into())));
            // A long name has been cut.
            let filter = match name.strip_suffix('…') {
                Some(start) => format!("{field}:{start}"),
                None => format!("{field}:\"{name}\""),
            };
            let is_active = session.query == filter;
            let search = move |app: &mut App| {
                app.search(if is_active { String::new() } else { filter.clone() })
            };
            rich_button("entry", parts, Some(is_active), None, self.click(search))
        };
        let section = |Section { heading, field, entries, more }| {
            let mut parts = vec![text("h2", "", heading)];
            parts.extend(entries.into_iter().map(|each| entry(field, each)));
            parts.extend((more > 0).then(|| text("div", "entry", format!("And {more} more"))));
            el("div", "", parts)
        };
        let scene = self.graph.scene();
        let sections = scene.legend.sections(session.coloring());
        el("section", "legend", sections.into_iter().map(section).collect())
    }
}
