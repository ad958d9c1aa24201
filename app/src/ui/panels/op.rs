//! The selected op.

use super::super::{App, Session};
use super::widgets::{button, el, prose, section, text, toggle};
use litelens::workspace::TensorInfo;
use yew::prelude::*;

impl App {
    pub(super) fn op_panel(&self, session: &Session) -> Vec<Html> {
        let Some(details) = &session.details else {
            return vec![text(
                "p",
                "hint",
                "Select an op to see its operands, why it runs where it does, and what quantizing its weights costs.",
            )];
        };
        let number = details.op.map_or(String::new(), |op| format!("op {op}"));
        let tensors = |heading, tensors: &[TensorInfo]| {
            let heading = (!tensors.is_empty()).then(|| text("h3", "", heading));
            el(
                "section",
                "",
                heading
                    .into_iter()
                    .chain(tensors.iter().map(|tensor| self.tensor(session, tensor)))
                    .collect(),
            )
        };
        let call = |(role, callee): &(String, usize)| {
            let (callee, name) = (
                *callee,
                session.overview.functions.get(*callee).map_or("", |function| &function.name),
            );
            button(
                "link",
                format!("Open {role} @{name}"),
                self.click(move |app| app.show_function(callee, true)),
            )
        };
        vec![
            el("h2", "", vec![text("span", "", &details.title), text("small", "", number)]),
            section("", &details.facts),
            details
                .reason
                .as_ref()
                .map(|reason| prose("p", "reason", &format!("Stays on the CPU: {reason}.")))
                .unwrap_or_default(),
            el("div", "calls", details.callees.iter().map(call).collect()),
            session
                .weight
                .as_ref()
                .map(|weight| self.weight_panel(session, weight))
                .unwrap_or_default(),
            tensors("Operands", &details.operands),
            tensors("Results", &details.results),
            if details.attributes.is_empty() {
                Html::default()
            } else {
                section("Attributes", &details.attributes)
            },
        ]
    }

    fn tensor(&self, session: &Session, tensor: &TensorInfo) -> Html {
        let mut links: Vec<Html> = Vec::new();
        for &(op, ref name) in &tensor.linked_ops {
            links.push(button(
                "link",
                format!("{name} (op {op})"),
                self.click(move |app| app.go_to_op(op)),
            ));
        }
        if let Some(weight) = tensor.weight.clone() {
            let is_shown =
                session.weight.as_ref().is_some_and(|shown| shown.info.value == weight.value);
            let label = if weight.is_float { "Histogram and values" } else { "Values" };
            let show = self.click(move |app| {
                app.session.iter_mut().for_each(|session| session.show_weight(weight.clone()));
                if !weight.is_float {
                    app.show_values(0);
                }
            });
            links.push(toggle("link", label, is_shown, show));
        }
        let parts = vec![
            el(
                "div",
                "head",
                vec![text("strong", "", &tensor.role), text("span", "type", &tensor.ty)],
            ),
            text("div", "name", &tensor.name),
            text("div", "quantization", tensor.quantization.clone().unwrap_or_default()),
            el("div", "links", links),
        ];
        el("div", "tensor", parts)
    }
}
