//! Every op of a model, as `litelens inspect` prints it.

use super::{Function, Workspace};
use crate::findings::{self, Code, Finding, Subject};
use crate::ops::{self, InferenceType};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Inspection<'w> {
    pub modules: Vec<ModuleListing<'w>>,
    /// For each module, one line that says what it really is.
    pub verdicts: Vec<String>,
    pub findings: Vec<FindingListing<'w>>,
}

#[derive(Serialize)]
pub struct FindingListing<'w> {
    pub code: Code,
    pub message: String,
    pub module: usize,
    pub function: &'w str,
    #[serde(skip)]
    pub function_index: usize,
    pub ops: Vec<u32>,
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
        for function in &self.functions {
            let (module, ops) = (&mut modules[function.module], self.list_ops(function));
            if self.is_listed_as_function(function) {
                module.functions.push(FunctionListing { name: &function.name, ops });
            } else {
                module.ops = ops;
            }
        }
        let (verdicts, findings): (_, Vec<_>) =
            (0..modules.len()).map(|module| self.findings(module)).unzip();
        Inspection { modules, verdicts, findings: findings.into_iter().flatten().collect() }
    }

    /// What the module really is, and what is wrong with it.
    pub fn findings(&self, module: usize) -> (String, Vec<FindingListing<'_>>) {
        let mut indices = self.members[module].clone();
        indices.sort_by_key(|&at| self.source.is_some() && self.functions[at].name != "main");
        let functions = indices.iter().map(|&at| &self.functions[at]);
        let subject = Subject {
            model: &self.model,
            functions: functions.map(|at| (at.op, self.working_ops(at).collect())).collect(),
            precision: &|op| self.own_precision(op),
        };
        let listing = |Finding { code, message, function, ops }| FindingListing {
            code,
            message,
            module,
            function: &self.functions[indices[function]].name,
            function_index: indices[function],
            ops: ops.iter().map(|op| self.numbers[op.index()]).collect(),
        };
        (findings::verdict(&subject), findings::find(&subject).into_iter().map(listing).collect())
    }

    pub(super) fn list_ops<'w>(&'w self, function: &'w Function) -> Vec<OpListing<'w>> {
        let listing = |(index, &id): (usize, &crate::ir::OpId)| {
            let (op, placement, precision) =
                (&self.model[id], self.placement(id), self.precision(id));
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
