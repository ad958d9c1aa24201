//! The one API over an open model. The CLI and the page's workers are thin callers of it.
//!
//! A function is named by its index in [`Overview::functions`], and an op by its number there.

mod compare;
pub mod debug;
mod details;
mod exercise;
mod export;
mod inspect;
mod open;
mod overlay;
mod panels;
pub mod plan;
pub mod quantize;
pub mod run;
mod summary;
mod table;
mod tensor;
mod text;
mod view;
pub mod words;

pub use crate::panel::Topic;
pub use compare::{Change, Comparison, Difference};
pub use details::{Details, Selection, TensorInfo, WeightInfo};
pub use exercise::exercise;
pub use export::Format;
pub use inspect::{FindingListing, FunctionListing, Inspection, ModuleListing, OpListing};
pub use open::{Member, bundle_members, opening_bytes};
pub use overlay::Overlay;
pub use panels::Work;
pub use summary::Section;
pub use table::{Column, OpRow, Search, TablePage, TableQuery};
pub use tensor::{TensorPage, TensorValue};
pub use view::{Marks, Metric, View};

use crate::diagnostic::{Diagnostic, Error, Lines, Result, Severity};
use crate::ir::{MODULE, Model, Name, Op, OpId, ValueId};
use crate::layout::{Coloring, NONE};
use crate::ops::{self, Precision};
use crate::panel::Action;
use crate::place::{self, Basis, Placement, Profile};
use crate::quant::Weights;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;

pub struct Workspace {
    model: Model,
    diagnostics: Vec<Diagnostic>,
    file_bytes: u64,
    /// None for a `.tflite` file.
    source: Option<Lines>,
    /// Of the `.tflite` file that was opened, also once that text has been edited.
    text_view: Option<crate::mlir::View>,
    modules: Vec<OpId>,
    functions: Vec<Function>,
    /// By module, the indices of its functions.
    members: Vec<Vec<usize>>,
    /// By op: its function's index, and its number there.
    owners: Vec<u32>,
    numbers: Vec<u32>,
    /// For the GPU, unless a target is set before they are needed.
    placements: OnceCell<Vec<Placement>>,
    precisions: Vec<OnceCell<Precision>>,
    outline: Option<view::CachedOutline>,
    marks: Marks,
    heat: Option<crate::panel::Heat>,
    caches: panels::Caches,
    /// What the placements were made for.
    planning: plan::Planning,
    weights: Option<(ValueId, Weights)>,
}

/// A function, or the ops of a module that are in no function.
struct Function {
    op: OpId,
    module: usize,
    name: String,
    /// The ops that the file lists, in its order.
    ops: Vec<OpId>,
    tensor_names: OnceCell<FxHashMap<ValueId, Name>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub is_text: bool,
    pub functions: Vec<FunctionInfo>,
    /// The function to show first.
    pub main: usize,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionInfo {
    pub module: usize,
    pub name: String,
    pub ops: usize,
    /// Some op has a device.
    pub is_placed: bool,
}

impl FunctionInfo {
    pub fn default_coloring(&self) -> Coloring {
        if self.is_placed { Coloring::Device } else { Coloring::Precision }
    }
}

fn is_scope(op: &Op) -> bool {
    op.results.is_empty() && (op.is_function() || op.name == MODULE)
}

impl Workspace {
    /// A model that was made from another, as by quantizing it.
    pub fn of(model: Model) -> Self {
        Self::new(model, Vec::new(), None)
    }

    fn new(model: Model, diagnostics: Vec<Diagnostic>, source: Option<Lines>) -> Self {
        let (mut modules, mut functions) = (Vec::new(), Vec::new());
        let (mut owners, mut numbers) = (vec![0; model.ops.len()], vec![NONE; model.ops.len()]);
        let mut pending: Vec<(OpId, usize)> =
            model.documents.iter().rev().map(|document| (document.module, 0)).collect();
        while let Some((id, mut module)) = pending.pop() {
            let (scopes, mut ops): (Vec<_>, Vec<_>) = model
                .descendants(id, |op| !is_scope(op))
                .into_iter()
                .partition(|&op| is_scope(&model[op]));
            ops.retain(|&op| !model[op].implicit);
            for (number, op) in (0..).zip(&ops) {
                (owners[op.index()], numbers[op.index()]) = (functions.len() as u32, number);
            }
            let op = &model[id];
            let only_holds_modules = op.implicit
                && ops.is_empty()
                && scopes.iter().all(|&scope| model[scope].name == MODULE);
            if op.name == MODULE && !only_holds_modules {
                module = modules.len();
                modules.push(id);
            }
            if op.is_function() || !ops.is_empty() {
                let name =
                    op.text("sym_name").filter(|_| op.is_function()).unwrap_or("(module)").into();
                functions.push(Function {
                    op: id,
                    module,
                    name,
                    ops,
                    tensor_names: OnceCell::new(),
                });
            }
            pending.extend(scopes.into_iter().rev().map(|scope| (scope, module)));
        }

        let mut members = vec![Vec::new(); modules.len()];
        (0..).zip(&functions).for_each(|(index, function)| members[function.module].push(index));
        let precisions = vec![OnceCell::new(); model.ops.len()];
        Self {
            model,
            diagnostics,
            file_bytes: 0,
            source,
            text_view: None,
            modules,
            functions,
            members,
            owners,
            numbers,
            placements: OnceCell::new(),
            precisions,
            outline: None,
            marks: Marks::default(),
            heat: None,
            caches: Default::default(),
            planning: Default::default(),
            weights: None,
        }
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Of the file that was opened.
    pub fn file_bytes(&self) -> u64 {
        self.file_bytes
    }

    pub fn is_text(&self) -> bool {
        self.source.is_some()
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    pub fn first_error(&self) -> Option<&Diagnostic> {
        self.diagnostics.iter().find(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// Places an error about the model in its text.
    pub fn diagnose(&self, error: &Error) -> Diagnostic {
        Diagnostic::new(Severity::Error, error, self.source.as_ref())
    }

    pub fn overview(&self) -> Overview {
        let info = |function: &Function| FunctionInfo {
            module: function.module,
            name: function.name.clone(),
            ops: function.ops.len(),
            is_placed: function.ops.iter().any(|&op| self.placement(op).basis != Basis::None),
        };
        let has_work = |function: &Function| {
            function.ops.iter().any(|&op| !ops::is_terminator(&self.model[op]))
        };
        let preference = |function: &Function| match self.source {
            Some(_) => (
                !has_work(function),
                function.module,
                function.name != "main",
                !self.model[function.op].is_function(),
            ),
            None => Default::default(),
        };
        let main = (0..self.functions.len())
            .min_by_key(|&index| preference(&self.functions[index]))
            .unwrap_or(0);
        Overview {
            is_text: self.is_text(),
            functions: self.functions.iter().map(info).collect(),
            main,
            diagnostics: self.diagnostics.clone(),
        }
    }

    pub fn has_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    fn function(&self, index: usize) -> Result<&Function> {
        self.functions.get(index).ok_or_else(|| Error::new("there is no such function"))
    }

    fn function_of(&self, op: OpId) -> usize {
        self.owners[op.index()] as usize
    }

    /// The op's function and its number there, if the file lists it.
    fn position(&self, op: OpId) -> Option<(usize, u32)> {
        let number = self.numbers.get(op.index()).filter(|&&number| number != NONE)?;
        Some((self.function_of(op), *number))
    }

    fn go_to(&self, op: OpId) -> Option<Action> {
        self.position(op).map(|(function, op)| Action::GoTo { function, op })
    }

    /// A module's loose ops count as a function only where it has no other.
    fn is_listed_as_function(&self, function: &Function) -> bool {
        self.model[function.op].is_function() || self.members[function.module].len() == 1
    }

    /// Whether any tensor is.
    fn is_quantized(&self) -> bool {
        self.model.values.iter().any(|value| value.ty.quantized().is_some())
    }

    fn placement(&self, op: OpId) -> &Placement {
        let number = |op: OpId| self.numbers[op.index()] as usize;
        &self.placements.get_or_init(|| place::place(&self.model, Profile::gpu(), &number))
            [op.index()]
    }

    /// In the file.
    fn own_precision(&self, op: OpId) -> &Precision {
        self.precisions[op.index()].get_or_init(|| ops::precision(&self.model, op))
    }

    /// The ops that do work: not constants, terminators or mere wrappers.
    fn working_ops<'a>(&'a self, function: &'a Function) -> impl Iterator<Item = OpId> {
        let is_idle = |id: OpId| {
            ops::is_constant(&self.model[id])
                || ops::is_terminator(&self.model[id])
                || ops::is_transparent(&self.model, id)
        };
        function.ops.iter().copied().filter(move |&op| !is_idle(op))
    }

    /// Every op of a function, the implicit ones too.
    fn all_ops(&self, function: &Function) -> Vec<OpId> {
        self.model.descendants(function.op, |op| !is_scope(op))
    }

    /// A tensor's own name, or `tensor_<index>` if it has none or shares it.
    fn tensor_name<'a>(&'a self, function: &'a Function, value: ValueId) -> &'a str {
        let model = &self.model;
        let replaced = function.tensor_names.get_or_init(|| {
            let all = self.all_ops(function);
            let defined = |op: OpId| {
                model[op]
                    .blocks()
                    .flat_map(|block| &model[block].arguments)
                    .chain(&model[op].results)
            };
            let values = defined(function.op).chain(all.into_iter().flat_map(defined)).zip(0..);
            let values: Vec<(ValueId, u32)> = values
                .map(|(&value, position)| {
                    (value, model[value].slot.map_or(position, |slot| slot.tensor))
                })
                .collect();
            let name = |value: ValueId| model[value].name.as_deref().unwrap_or_default();
            let mut owners: FxHashMap<&str, Option<u32>> = FxHashMap::default();
            for &(value, index) in &values {
                owners.entry(name(value)).or_insert(Some(index)).take_if(|owner| *owner != index);
            }
            let unusable = values
                .into_iter()
                .filter(|&(value, _)| name(value).is_empty() || owners[name(value)].is_none());
            unusable
                .map(|(value, index)| (value, smol_str::format_smolstr!("tensor_{index}")))
                .collect()
        });
        replaced.get(&value).or(model[value].name.as_ref()).map_or("", Name::as_str)
    }

    /// What the page calls a value: its tensor's name, or its name in the text.
    fn shown_name(&self, value: ValueId) -> String {
        let value = &self.model[value];
        let name = value
            .name
            .as_ref()
            .filter(|name| !name.is_empty())
            .or(value.label.as_ref())
            .map(Name::to_string);
        name.or_else(|| Some(format!("tensor_{}", value.slot?.tensor))).unwrap_or_default()
    }

    /// The name of an op's first result, or of that of the island around it.
    fn op_label(&self, op: OpId) -> String {
        self.model[op].results.first().map(|&result| self.shown_name(result)).unwrap_or_default()
    }
}
