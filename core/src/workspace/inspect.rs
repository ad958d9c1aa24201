//! Every op of a model, as `litelens inspect` prints it.

use super::{Function, Workspace};

use crate::ops::{self, InferenceType};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Inspection<'w> {
    pub modules: Vec<ModuleListing<'w>>,

    /// No check reports one yet.
    pub findings: [(); 0],
}

#[derive(Serialize)]
pub struct ModuleListing<'w> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'w str>,
    pub functions: Vec<FunctionListing<'w>>,
    /// The ops that stand beside the functions, such as globals.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ops: Vec<OpListing<'w>>,
}

#[derive(Serialize)]
pub struct FunctionListing<'w> {
    pub name: &'w str,
    pub ops: Vec<OpListing<'w>>,
}

#[derive(Serialize)]
pub struct OpListing<'w> {
    pub index: usize,
    pub name: &'w str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_code: Option<&'w str>,
    pub outputs: Vec<&'w str>,
    pub device: &'w str,
    pub inference_type: InferenceType,
    pub precision: &'w str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'w str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

impl Workspace {
    pub fn inspect(&self) -> Inspection<'_> {
        let listing = |&module: &crate::ir::OpId| ModuleListing {
            name: self.model[module].text("sym_name"),
            functions: Vec::new(),
            ops: Vec::new(),
        };
        let mut modules: Vec<ModuleListing> = self.modules.iter().map(listing).collect();
        for (index, function) in self.functions.iter().enumerate() {
            let is_alone =
                self.functions.get(index + 1).is_none_or(|next| next.module != function.module);
            let (module, ops) = (&mut modules[function.module], self.list_ops(function));
            if self.model[function.op].is_function() || is_alone {
                module.functions.push(FunctionListing { name: &function.name, ops });
            } else {
                module.ops = ops;
            }
        }
        Inspection { modules, findings: [] }
    }

    pub(super) fn list_ops<'w>(&'w self, function: &'w Function) -> Vec<OpListing<'w>> {
        let listing = |(index, &id): (usize, &crate::ir::OpId)| {
            let (op, placement, precision) =
                (&self.model[id], &self.placements[id.index()], self.precision(id));
            OpListing {
                index,
                name: &op.name,
                custom_code: op.text("custom_code").filter(|_| op.name == ops::CUSTOM),
                outputs: op
                    .results
                    .iter()
                    .map(|&result| self.tensor_name(function, result))
                    .collect(),
                device: &placement.device,
                inference_type: precision.inference_type,
                precision: &precision.label,
                reason: placement.reason(),
                line: self.line_of(id),
            }
        };
        function.ops.iter().enumerate().map(listing).collect()
    }
}
