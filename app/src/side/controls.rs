//! Each kind of control as markup.

use super::{Message, Side};
use crate::protocol::Command;
use crate::widgets::{button, select, text, toggle};
use litelens::panel::{Control, Input};
use web_sys::HtmlInputElement;
use yew::prelude::*;

/// A text area has a `value` too.
fn value_of(event: &Event) -> String {
    event.target_unchecked_into::<HtmlInputElement>().value()
}

impl Side {
    pub(super) fn control(&self, control: &Control) -> Html {
        match control.clone() {
            Control::Button(label, action) => button("", label, self.on_click(&action)),
            Control::MainButton(label, action) => button("primary", label, self.on_click(&action)),
            Control::Link(label, true, action) => {
                toggle("link", label, true, self.on_click(&action))
            }
            Control::Link(label, false, action) => button("link", label, self.on_click(&action)),
            Control::Files { label, key, accept, multiple } => {
                button("", label, self.sends(Command::Attach { key, accept, multiple }))
            }
            Control::Load { label, key, accept } => {
                button("", label, self.sends(Command::Load { key, accept }))
            }
            Control::Field { label, key, value, input } => {
                let own = self.typed.iter().chain(&self.entered).find(|(name, _)| *name == key);
                self.field(label, key, own.map_or(value, |(_, value)| value.clone()), input)
            }
        }
    }

    fn field(&self, label: String, key: String, value: String, input: Input) -> Html {
        let is_continuous = matches!(input, Input::Slider { .. } | Input::Steps(..) | Input::Lines);
        let typed_key = key.clone();
        let enter = self.send.reform(move |value: String| {
            Message::Send(Command::Enter(key.clone(), value, is_continuous))
        });
        let typed =
            self.send.reform(move |text: String| Message::Type(Some((typed_key.clone(), text))));
        let onblur = self.send.reform(|_| Message::Type(None));
        let slider = |[min, max, step]: [f64; 3], shown: String| {
            let oninput = enter.reform(|event: InputEvent| value_of(&event));
            html! {
                <label class="slider">
                    { text("span", "", &label) }
                    <input type="range" aria-label={label.clone()} aria-valuetext={shown.clone()}
                        min={min.to_string()} max={max.to_string()} step={step.to_string()} value={value.clone()} {oninput} />
                    { text("span", "value", shown) }
                </label>
            }
        };
        match input {
            Input::Slider { min, max, step } => slider([min, max, step], value.clone()),
            Input::Steps(steps, shown) => slider([1.0, steps.into(), 1.0], shown),
            Input::Choice(choices) => {
                let (values, labels): (Vec<String>, Vec<String>) = choices.into_iter().unzip();
                let chosen = values.iter().position(|choice| *choice == value).unwrap_or(0);
                select(
                    label,
                    labels,
                    chosen,
                    enter.reform(move |index: usize| values[index].clone()),
                )
            }
            Input::Switch => {
                let onchange = enter.reform(|event: Event| {
                    event.target_unchecked_into::<HtmlInputElement>().checked().to_string()
                });
                html! { <label class="check"><input type="checkbox" checked={value == "true"} {onchange} />{ label }</label> }
            }
            Input::Line(placeholder) => {
                let oninput = typed.reform(|event: InputEvent| value_of(&event));
                let onchange = enter.reform(|event: Event| value_of(&event));
                html! {
                    <label class="field">
                        { text("span", "", label) }
                        <input type="text" spellcheck="false" {placeholder} {value} {oninput} {onchange} {onblur} />
                    </label>
                }
            }
            Input::Lines => {
                let oninput = Callback::from(move |event: InputEvent| {
                    typed.emit(value_of(&event));
                    enter.emit(value_of(&event));
                });
                html! {
                    <label class="lines">
                        { text("span", "", &label) }
                        <textarea aria-label={label} spellcheck="false" wrap="off" rows="14" {value} {oninput} {onblur} />
                    </label>
                }
            }
        }
    }
}
