//! The Op panel: everything about the selection.

use super::weight;
use crate::panel::{Action, Block, Context, Control, Panel, Tone};
use crate::workspace::{Details, TensorInfo, Workspace};

impl Workspace {
    pub fn op_panel(&mut self, details: Option<&Details>, context: &Context) -> Panel {
        let Some(details) = details else {
            let hint = "Select an op to see its operands, why it runs where it does, and what quantizing its weights costs.";
            return vec![Block::text(Tone::Quiet, hint)].into();
        };
        let number = details.op.map_or(String::new(), |op| format!("op {op}"));
        let mut blocks =
            vec![Block::Title(details.title.clone(), number), Block::Facts(details.facts.clone())];
        let stays = |reason| Block::text(Tone::Warning, format!("Stays on the CPU: {reason}."));
        blocks.extend(details.reason.as_ref().map(stays));
        for (role, callee) in &details.callees {
            let label = format!("Open {role} @{}", self.functions[*callee].name);
            blocks.push(Block::link(label, Action::Call(*callee)));
        }
        let shown = weight::chosen(details, context);
        blocks.extend(shown.and_then(|tensor| {
            super::quantize::declared(self, context, tensor.weight.as_ref()?.value)
        }));
        blocks.extend(shown.into_iter().flat_map(|tensor| weight::blocks(self, tensor, context)));
        for (heading, tensors) in [("Operands", &details.operands), ("Results", &details.results)] {
            blocks.extend((!tensors.is_empty()).then(|| Block::heading(heading)));
            blocks.extend(tensors.iter().map(|each| tensor(each, shown == Some(each), context)));
        }
        if !details.attributes.is_empty() {
            blocks.extend([Block::heading("Attributes"), Block::Facts(details.attributes.clone())]);
        }
        blocks.into()
    }
}

fn tensor(tensor: &TensorInfo, is_shown: bool, context: &Context) -> Block {
    let neighbor = |&(op, ref name): &(u32, String)| {
        let go = Action::GoTo { function: context.function, op };
        Control::Link(format!("{name} (op {op})"), false, go)
    };
    let values = tensor.weight.as_ref().map(|weight| weight::link(weight, is_shown));
    let note = tensor.quantization.clone().unwrap_or_default();
    Block::Tensor(
        [tensor.role.clone(), tensor.ty.clone(), tensor.name.clone(), note],
        tensor.linked_ops.iter().map(neighbor).chain(values).collect(),
    )
}
