//! The page's markup.

mod stage;
mod table;
mod toolbar;

pub use toolbar::{Menu, RUINED_SAMPLE};

use super::attributes::TABS;
use super::jobs::RunningJob;
use super::opening::Opening;
use super::{App, Notice, Session};
use crate::protocol::Tab;
use crate::widgets::{button, el, prose, text, toggle};
use litelens::format::scaled;
use yew::prelude::*;

fn busy(message: String, cancel: Option<Callback<MouseEvent>>) -> Html {
    let cancel = cancel.map(|cancel| button("", "Cancel", cancel)).unwrap_or_default();
    let parts = vec![el("span", "spinner", Vec::new()), text("span", "message", message), cancel];
    el("div", "notice busy", parts)
}

impl App {
    pub(super) fn page(&self) -> Html {
        let session = self.session.as_ref();
        let shows_editor = session.is_some_and(|session| session.editor.is_shown);
        html! {
            <div class={if self.is_rehearsing { "app rehearsing" } else { "app" }} onkeydown={self.keys()}>
                { self.toolbar() }
                <div class="notices" aria-live="polite">{ self.progress() }{ self.notice() }</div>
                <div class="columns">
                    <section class="source" aria-label="MLIR source" hidden={!shows_editor} ref={&self.nodes.editor} />
                    { self.stage() }
                    { self.side_panel() }
                </div>
            </div>
        }
    }

    fn progress(&self) -> Html {
        let cancel_opening = || Some(self.click(App::cancel_opening));
        let (message, cancel) = match (&self.opening, &self.session) {
            _ if self.is_rehearsing => return Html::default(),
            (Some(Opening::Fetching(name)), ..) => {
                (format!("Downloading {name}…"), cancel_opening())
            }
            (Some(Opening::Reading(source, _)), ..) => (
                format!("Reading {} ({})…", source.name, scaled(source.file.size() as u64, "B")),
                cancel_opening(),
            ),
            (_, Some(session)) if session.client.is_laying_out() => {
                ("Laying out the graph…".into(), cancel_opening().filter(|_| session.is_awaited))
            }
            _ => {
                let line = |job: &RunningJob| {
                    let id = job.id();
                    busy(
                        job.status(),
                        Some(self.click(move |app| app.jobs.retain(|job| job.id() != id))),
                    )
                };
                return self.jobs.iter().map(line).collect();
            }
        };
        [busy(message, cancel)].into_iter().collect()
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

    /// It is always there, since another app draws in it.
    fn side_panel(&self) -> Html {
        let tabs: Vec<Html> = self.session.iter().flat_map(|session| self.tabs(session)).collect();
        let is_hidden = tabs.is_empty();
        // A compact widget shows the panel only then.
        let class = match self.session.as_ref().is_some_and(|session| session.selection.is_some()) {
            true => "side wanted",
            false => "side",
        };
        html! {
            <aside {class} aria-label="Details" hidden={is_hidden}>
                { el("div", "tabs", tabs) }
                <div class="panel" tabindex="0" ref={&self.nodes.panel} />
            </aside>
        }
    }

    fn tabs(&self, session: &Session) -> Vec<Html> {
        let problems = session.overview.diagnostics.len();
        let mut tabs: Vec<(String, Tab)> = TABS.iter().map(|row| (row.1.into(), row.2)).collect();
        tabs.extend((problems > 0).then(|| (format!("Problems ({problems})"), Tab::Problems)));
        tabs.extend(session.changes.as_ref().map(|_| ("Changes".into(), Tab::Changes)));
        let button = |(label, tab): (String, Tab)| {
            toggle("tab", label, tab == session.tab, self.click(move |app| app.show_tab(tab)))
        };
        tabs.into_iter().filter(|(_, tab)| self.offers(*tab)).map(button).collect()
    }
}
