//! The page's markup.

mod model;
mod op;
mod stage;
mod table;
mod toolbar;
mod weight;
mod widgets;

pub use toolbar::Menu;

use super::opening::Opening;
use super::{App, Notice, Session};
use litelens::format::scaled;
use widgets::{button, el, prose, text};
use yew::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Tab {
    Op,
    Placement,
    Model,
    Problems,
    Changes,
}

impl App {
    pub(super) fn page(&self) -> Html {
        let session = self.session.as_ref();
        let shows_editor = session.is_some_and(|session| session.editor.is_shown);
        html! {
            <div class="app" onkeydown={self.keys()}>
                { self.toolbar() }
                <div class="notices" aria-live="polite">{ self.progress() }{ self.notice() }</div>
                <div class="columns">
                    <section class="source" aria-label="MLIR source" hidden={!shows_editor} ref={&self.nodes.editor} />
                    { self.stage() }
                    { session.map(|session| self.side_panel(session)).unwrap_or_default() }
                </div>
            </div>
        }
    }

    fn progress(&self) -> Html {
        let cancel_opening = || Some(self.click(App::cancel_opening));
        let (message, cancel) = match (&self.opening, &self.job, &self.session) {
            (Some(Opening::Fetching(name)), ..) => {
                (format!("Downloading {name}…"), cancel_opening())
            }
            (Some(Opening::Reading(source, _)), ..) => (
                format!("Reading {} ({})…", source.name, scaled(source.file.size() as u64, "B")),
                cancel_opening(),
            ),
            (_, _, Some(session)) if session.client.is_laying_out() => {
                ("Laying out the graph…".into(), cancel_opening().filter(|_| session.is_awaited))
            }
            (_, Some(job), _) => {
                let message = if job.verb == "read" {
                    format!("Reading {}…", job.name)
                } else {
                    format!("Writing {}: {} so far…", job.name, scaled(job.written as u64, "B"))
                };
                (message, Some(self.click(|app| app.job = None)))
            }
            _ => return Html::default(),
        };
        el(
            "div",
            "notice busy",
            vec![
                el("span", "spinner", Vec::new()),
                text("span", "message", message),
                cancel.map(|cancel| button("", "Cancel", cancel)).unwrap_or_default(),
            ],
        )
    }

    fn notice(&self) -> Html {
        let dismiss = button("", "Dismiss", self.click(|app| app.notice = None));
        match &self.notice {
            None => Html::default(),
            Some(Notice::Error(message)) => {
                html! { <div class="notice error" role="alert">{ prose("span", "message", message) }{ dismiss }</div> }
            }
            Some(Notice::Info(message)) => {
                el("div", "notice", vec![prose("span", "message", message), dismiss])
            }
            Some(Notice::Link(url, note)) => {
                let field = html! { <input type="text" readonly=true aria-label="Link" value={url.clone()} /> };
                el(
                    "div",
                    "notice",
                    vec![
                        text("span", "message", format!("Here is the link. {note}")),
                        field,
                        dismiss,
                    ],
                )
            }
        }
    }

    fn side_panel(&self, session: &Session) -> Html {
        let problems = session.overview.diagnostics.len();
        let tabs = [
            (Tab::Op, "Op".to_owned(), true),
            (Tab::Placement, "Placement".into(), session.summary.runtime.is_some()),
            (Tab::Model, "Model".into(), true),
            (Tab::Problems, format!("Problems ({problems})"), problems > 0),
            (Tab::Changes, "Changes".into(), session.comparison.is_some()),
        ];
        let current =
            tabs.iter().find(|tab| tab.0 == session.tab && tab.2).map_or(Tab::Model, |tab| tab.0);
        let tabs = tabs.into_iter().filter(|tab| tab.2).map(|(tab, label, _)| {
            let choose = self.click(move |app| {
                if let Some(session) = &mut app.session {
                    session.tab = tab;
                    session.weight.iter_mut().for_each(|weight| weight.is_plotted = false);
                }
            });
            widgets::toggle("tab", label, tab == current, choose)
        });
        let body = match current {
            Tab::Op => self.op_panel(session),
            Tab::Placement => self.placement_panel(session),
            Tab::Model => self.model_panel(session),
            Tab::Problems => self.problems_panel(session),
            Tab::Changes => self.changes_panel(session),
        };
        html! {
            <aside class="side" aria-label="Details">
                { el("div", "tabs", tabs.collect()) }
                <div class="panel" tabindex="0">{ el("div", "", body) }</div>
            </aside>
        }
    }
}
