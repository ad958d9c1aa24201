//! Small pieces of markup. Each `html!` expands to a good deal of code, and the page has a size
//! budget, so plain elements are built by these functions.

use litelens::layout::Color;
use web_sys::HtmlSelectElement;
use yew::prelude::*;
use yew::virtual_dom::{VList, VTag};

/// Keyed by position. Yew pairs unkeyed children from the end, so one added there would replace
/// all the others, and the focus with them.
fn list(children: Vec<Html>) -> Html {
    let keyed = |(index, child): (usize, Html)| {
        VList::with_children(vec![child], Some(index.into())).into()
    };
    VList::with_children(children.into_iter().enumerate().map(keyed).collect(), None).into()
}

pub fn el(tag: &'static str, class: &'static str, children: Vec<Html>) -> Html {
    let mut element = VTag::new(tag);
    if !class.is_empty() {
        element.add_attribute("class", class);
    }
    element.add_child(list(children));
    element.into()
}

pub fn text(tag: &'static str, class: &'static str, content: impl Into<String>) -> Html {
    el(tag, class, vec![content.into().into()])
}

/// Text in which backticks mark code.
pub fn prose(tag: &'static str, class: &'static str, content: &str) -> Html {
    let piece = |(index, piece): (usize, &str)| {
        if index % 2 == 1 { text("code", "", piece) } else { piece.to_owned().into() }
    };
    el(tag, class, content.split('`').enumerate().map(piece).collect())
}

pub fn rich_button(
    class: &'static str,
    children: Vec<Html>,
    pressed: Option<bool>,
    label: Option<&'static str>,
    onclick: Callback<MouseEvent>,
) -> Html {
    let pressed = pressed.map(|pressed| if pressed { "true" } else { "false" });
    html! { <button type="button" {class} aria-pressed={pressed} aria-label={label} title={label} {onclick}>{ list(children) }</button> }
}

pub fn button(
    class: &'static str,
    label: impl Into<String>,
    onclick: Callback<MouseEvent>,
) -> Html {
    rich_button(class, vec![label.into().into()], None, None, onclick)
}

pub fn icon_button(icon: &'static str, label: &'static str, onclick: Callback<MouseEvent>) -> Html {
    rich_button("icon", vec![icon.into()], None, Some(label), onclick)
}

pub fn toggle(
    class: &'static str,
    label: impl Into<String>,
    is_pressed: bool,
    onclick: Callback<MouseEvent>,
) -> Html {
    rich_button(class, vec![label.into().into()], Some(is_pressed), None, onclick)
}

/// Drawn as SVG, since a strict content security policy forbids `style` attributes.
pub fn swatch(color: Color, is_round: bool) -> Html {
    html! { <svg class="swatch" viewBox="0 0 10 10" aria-hidden="true"><rect width="10" height="10" rx={if is_round { "5" } else { "2" }} fill={color.to_string()} /></svg> }
}

pub fn select(
    label: impl Into<String>,
    options: Vec<String>,
    chosen: usize,
    on_choice: Callback<usize>,
) -> Html {
    let label: String = label.into();
    // A browser ignores `selected` on an option that the user has picked, so a changed one is new.
    let option = |(index, name): (usize, String)| html! { <option key={2 * index + usize::from(index == chosen)} selected={index == chosen}>{ name }</option> };
    let onchange = on_choice.reform(|event: Event| {
        event.target_unchecked_into::<HtmlSelectElement>().selected_index().max(0) as usize
    });
    let options = options.into_iter().enumerate().map(option).collect();
    html! { <label class="field">{ text("span", "", &label) }<select aria-label={label} {onchange}>{ list(options) }</select></label> }
}
