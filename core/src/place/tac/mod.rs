//! TensorFlow Lite's Target Aware Conversion: its passes, its costs, and the best plan under them.

mod alternatives;
mod annotate;
mod clusters;
mod hardware;
mod optimal;
mod pick;
mod raise;
mod report;
mod table;

pub use annotate::Filters;
pub use hardware::{op_cost, transform};
pub use optimal::{Comparison, compare};
pub use report::predict;

use crate::diagnostic::Result;
use crate::edit::Editor;
use crate::fail;
use crate::ir::{Attr, Model, Name, Op, OpId, Scalar};
use crate::ops::{self, InferenceType};

pub const DEVICE: &str = "tac.device";
pub const INFERENCE_TYPE: &str = "tac.inference_type";
pub const INTERFACE: &str = "tac.interface_name";
pub const COST: &str = "tac.cost";
pub const SKIP: &str = "tac.skip_target_annotation";

#[derive(Clone, Default)]
pub struct Options {
    /// The most wanted first. The CPU is always among them.
    pub devices: Vec<Name>,
    pub filters: Filters,
    pub skip_raise_cpu_ops: bool,
    pub ignore_inference_type: bool,
    pub fold_all_constants: bool,
}

impl Options {
    /// From a list such as `GPU,CPU`.
    pub fn for_devices(list: &str) -> Result<Self> {
        let mut devices: Vec<Name> = Vec::new();
        for name in list.split([',', ' ']).filter(|name| !name.is_empty()).chain([super::HOST]) {
            let Some(known) = hardware::NAMES.iter().find(|known| known.eq_ignore_ascii_case(name))
            else {
                fail!("TAC has no device `{name}`; it has {}", hardware::NAMES.join(", "));
            };
            devices.extend(
                (!devices.contains(&Name::new_static(known))).then_some(Name::new_static(known)),
            );
        }
        Ok(Self { devices, ..Self::default() })
    }
}

/// TAC's passes, in its order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Pass {
    Filter,
    Annotate,
    Raise,
    Fold,
    Alternatives,
    Cost,
    Pick,
    DropUnused,
    Inline,
}

impl Pass {
    /// The stages that can be exported, each with the pass that ends it.
    pub const STAGES: [(&str, Self); 5] = [
        ("annotated", Self::Annotate),
        ("raised", Self::Fold),
        ("alternatives", Self::Cost),
        ("picked", Self::DropUnused),
        ("inlined", Self::Inline),
    ];

    /// This pass and all before it.
    pub fn and_earlier(self) -> Vec<Self> {
        use Pass::*;
        let all = [Filter, Annotate, Raise, Fold, Alternatives, Cost, Pick, DropUnused, Inline];
        all[..=self as usize].to_vec()
    }
}

/// Ops and values that stay keep their ids, though they may move to another function.
pub fn run(model: &Model, options: &Options, passes: &[Pass]) -> Model {
    let mut editor = Editor::new(model.clone());
    let modules: Vec<OpId> =
        model.documents.iter().flat_map(|document| modules(model, document.module)).collect();
    for pass in passes {
        match pass {
            Pass::Filter => annotate::mark_skipped(editor.model_mut(), &options.filters),
            Pass::Annotate => annotate::annotate(editor.model_mut(), options),
            _ => {}
        }
        for &module in &modules {
            match pass {
                Pass::Filter | Pass::Annotate => {}
                Pass::Raise => raise::raise(editor.model_mut(), module, options),
                Pass::Fold => {
                    raise::fold_constants(editor.model_mut(), module, options.fold_all_constants)
                }
                Pass::Alternatives => alternatives::add(&mut editor, module, &options.devices),
                Pass::Cost => alternatives::add_costs(editor.model_mut(), module),
                Pass::Pick => pick::pick(editor.model_mut(), module),
                Pass::DropUnused => pick::drop_unused(editor.model_mut(), module),
                Pass::Inline => pick::inline(editor.model_mut(), module),
            }
        }
    }
    editor.finish()
}

/// A module and those inside it.
fn modules(model: &Model, root: OpId) -> Vec<OpId> {
    let is_module = |op: &Op| op.name == crate::ir::MODULE;
    let inner = model.descendants(root, is_module).into_iter().filter(|&op| is_module(&model[op]));
    [root].into_iter().chain(inner).collect()
}

fn functions(model: &Model, module: OpId) -> Vec<OpId> {
    model.children(module).filter(|&op| model[op].name == crate::ir::FUNCTION).collect()
}

/// Where and how something runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub device: Name,
    pub inference_type: InferenceType,
}

impl Label {
    /// From an op's own attributes.
    fn of(model: &Model, id: OpId) -> Option<Self> {
        let device = model[id].text(DEVICE)?.to_ascii_uppercase().into();
        Some(Self { device, inference_type: ops::inference_type(model, id) })
    }

    pub fn write(&self, op: &mut Op) {
        op.attributes.set(DEVICE, self.device.as_str().into());
        op.attributes.set(INFERENCE_TYPE, self.inference_type.name().into());
    }

    fn function_name(&self, interface: &str) -> String {
        format!("{interface}_{}_{}", self.device, self.inference_type.name())
    }
}

fn is_quantized(inference_type: InferenceType) -> bool {
    matches!(inference_type, InferenceType::QuantizedInt8 | InferenceType::QuantizedUint8)
}

/// It computes something.
fn is_work(op: &Op) -> bool {
    !ops::is_constant(op) && !ops::is_terminator(op)
}

fn cost_attr(cost: f32) -> Attr {
    Attr::Number(cost.to_bits().into(), Scalar::F32)
}
