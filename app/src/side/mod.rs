//! Draws a [`Panel`], and tells the page what the user does with it. It is a binary of its own, so
//! that no panel adds to the first download.

mod blocks;
mod controls;
mod plot;

use crate::protocol::{Command, encode};
use litelens::layout::Theme;
use litelens::panel::{Action, Panel};
use yew::prelude::*;

#[derive(PartialEq, Properties)]
pub struct Props {
    pub on_command: js_sys::Function,
}

pub enum Message {
    Show {
        panel: Panel,
        is_current: bool,
        is_dark: bool,
    },
    Send(Command),
    /// The text field with this key has the focus and holds this text.
    Type(Option<(String, String)>),
}

pub struct Side {
    panel: Panel,
    theme: Theme,
    send: Callback<Message>,
    /// What the user has entered that the panel does not show yet. A control must not jump back.
    entered: Option<(String, String)>,
    typed: Option<(String, String)>,
    /// The id of the last result that was revealed.
    revealed: Option<u32>,
}

impl Side {
    fn on_click(&self, action: &Action) -> Callback<MouseEvent> {
        self.sends(Command::Act(action.clone()))
    }

    fn sends(&self, command: Command) -> Callback<MouseEvent> {
        self.send.reform(move |_| Message::Send(command.clone()))
    }
}

impl Component for Side {
    type Message = Message;
    type Properties = Props;

    fn create(context: &Context<Self>) -> Self {
        let send = context.link().callback(|message| message);
        let (panel, entered, typed, revealed) = Default::default();
        Self { panel, theme: Theme::Light, send, entered, typed, revealed }
    }

    fn update(&mut self, context: &Context<Self>, message: Message) -> bool {
        match message {
            Message::Show { panel, is_current, is_dark } => {
                self.entered.take_if(|_| is_current);
                if let Some((id, action)) = &panel.reveal
                    && self.revealed.replace(*id) != Some(*id)
                {
                    self.send.emit(Message::Send(Command::Act(action.clone())));
                }
                (self.panel, self.theme) =
                    (panel, if is_dark { Theme::Dark } else { Theme::Light });
            }
            Message::Send(command) => {
                if let Command::Enter(key, value, _) = &command {
                    self.entered = Some((key.clone(), value.clone()));
                }
                _ = context
                    .props()
                    .on_command
                    .call1(&wasm_bindgen::JsValue::NULL, &encode(&command, &[]));
            }
            Message::Type(typed) => self.typed = typed,
        }
        true
    }

    fn view(&self, _: &Context<Self>) -> Html {
        let done = self.panel.done;
        html! {
            <div aria-busy={done.is_some().then_some("true")}>
                <progress class="working" aria-label="Measuring" hidden={done.is_none()} value={done.map(|done| done.to_string())} />
                { self.blocks(&self.panel.blocks) }
            </div>
        }
    }
}
