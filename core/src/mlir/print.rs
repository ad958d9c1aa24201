//! IR to text. Ops get the generic form, which MLIR tools read without knowing the dialect.

use super::names::tensor_record;
use super::print_attr::{Detail, Writer};
use super::{ARGUMENT_TENSOR, RESULT_TENSORS};
use crate::diagnostic::Result;
use crate::ir::*;
use std::io::Write;

/// The TFL ops that TensorFlow does not print in the generic form.
const SHORT_OPS: &str = "add div floor_div greater greater_equal less less_equal logical_and \
    logical_or mul not_equal pow squared_difference sub";

/// With `is_short`, those ops get TensorFlow's forms.
pub fn print(model: &Model, is_short: bool, sink: &mut dyn Write) -> Result<()> {
    let printer = Printer::new(model, Writer { sink, detail: Detail::Full, elided: Vec::new() });
    Printer { is_short, ..printer }.documents()
}

/// A model that came from no text, as text to read and edit.
pub struct View {
    pub text: Vec<u8>,
    /// By op, from 1.
    pub lines: Vec<u32>,
    /// The large data that the text leaves out.
    pub elided: Vec<Attr>,
}

pub fn view(model: &Model) -> Result<View> {
    let mut text = Vec::new();
    let mut printer =
        Printer::new(model, Writer { sink: &mut text, detail: Detail::Elided, elided: Vec::new() });
    printer.lines = vec![0; model.ops.len()];
    printer.documents()?;
    let (lines, elided) = (printer.lines, printer.out.elided);
    Ok(View { text, lines, elided })
}

struct Printer<'m, 'w> {
    model: &'m Model,
    out: Writer<'w>,
    /// By value, for those that the source text did not name.
    labels: Vec<Option<Name>>,
    /// No label from the source text starts with this.
    prefix: String,
    /// Within the function: how many results and how many arguments have been labelled.
    counts: [usize; 2],
    is_short: bool,
    indent: usize,
    line: u32,
    /// By op, if they are wanted.
    lines: Vec<u32>,
}

impl<'m, 'w> Printer<'m, 'w> {
    fn new(model: &'m Model, out: Writer<'w>) -> Self {
        let underscores =
            |label: &Name| label[1..].bytes().take_while(|&byte| byte == b'_').count() + 1;
        let count =
            model.values.iter().filter_map(|value| value.label.as_ref().map(underscores)).max();
        let prefix = format!("%{}", "_".repeat(count.unwrap_or(0)));
        Self {
            model,
            out,
            labels: vec![None; model.values.len()],
            prefix,
            counts: [0; 2],
            is_short: false,
            indent: 0,
            line: 1,
            lines: Vec::new(),
        }
    }

    fn documents(&mut self) -> Result<()> {
        for (index, document) in self.model.documents.iter().enumerate() {
            self.out.put(if index == 0 { "" } else { "\n// -----\n\n" })?;
            for alias in &document.aliases {
                alias.write_to(self.out.sink)?;
                self.out.put("\n")?;
            }
            self.op(document.module)?;
            if let Some(resources) = &document.resources {
                self.out.put("\n")?;
                resources.write_to(self.out.sink)?;
                self.out.put("\n")?;
            }
        }
        Ok(())
    }

    fn end_line(&mut self, text: &str) -> Result<()> {
        self.line += 1;
        self.out.show(format_args!("{text}\n"))
    }

    fn label(&self, value: ValueId) -> &str {
        self.model[value]
            .label
            .as_ref()
            .or(self.labels[value.index()].as_ref())
            .map_or("%undefined", Name::as_str)
    }

    /// Labels values that have none: an op's results, or one argument.
    fn assign_labels(&mut self, values: &[ValueId], stem: &str) {
        if values.first().is_none_or(|&first| {
            self.model[first].label.is_some() || self.labels[first.index()].is_some()
        }) {
            return;
        }
        let count = &mut self.counts[usize::from(!stem.is_empty())];
        let label = format!("{}{stem}{count}", self.prefix);
        *count += 1;
        for (index, value) in values.iter().enumerate() {
            self.labels[value.index()] = Some(if values.len() == 1 {
                label.as_str().into()
            } else {
                format!("{label}#{index}").into()
            });
        }
    }

    fn values(&mut self, open: &str, values: &[ValueId], close: &str) -> Result<()> {
        let labels: Vec<Name> = values.iter().map(|&value| self.label(value).into()).collect();
        self.out.list(open, labels, close, Writer::show)
    }

    fn op(&mut self, id: OpId) -> Result<()> {
        let (model, op) = (self.model, &self.model[id]);
        self.out.show(format_args!("{:1$}", "", 2 * self.indent))?;
        if let Some(line) = self.lines.get_mut(id.index()) {
            *line = self.line;
        }
        self.results(&op.results)?;
        let types = |values: &'m [ValueId]| values.iter().map(move |&value| &model[value].ty);
        if let Some(verbatim) = &op.verbatim {
            for (index, piece) in verbatim.pieces.iter().enumerate() {
                piece.write_to(self.out.sink)?;
                if let Some(region) =
                    op.regions.get(index).filter(|_| index + 1 < verbatim.pieces.len())
                {
                    self.out.put(" ")?;
                    self.region(region, verbatim.binds_arguments[index])?;
                }
            }
        } else if op.name == MODULE
            && op.regions.len() == 1
            && op.properties.iter().all(|(key, _)| key == "sym_name")
        {
            self.out.put("module ")?;
            self.symbol(op, " ")?;
            self.attributes("attributes ", &op.attributes, " ")?;
            self.region(&op.regions[0], false)?;
        } else if let (FUNCTION, Some(TypeKind::Function { inputs, results })) =
            (op.name.as_str(), op.attr("function_type").and_then(Attr::as_type).map(Type::kind))
        {
            self.function(id, inputs, results)?;
        } else if op.name == RETURN && op.all_attrs().next().is_none() {
            let has_operands = !op.operands.is_empty();
            self.values(
                if has_operands { "func.return " } else { "func.return" },
                &op.operands,
                "",
            )?;
            self.out.list(
                if has_operands { " : " } else { "" },
                types(&op.operands),
                "",
                Writer::ty,
            )?;
        } else if self.has_short_form(op)
            && types(&op.operands).all(|ty| *ty == model[op.results[0]].ty)
        {
            self.values(&format!("{} ", op.name), &op.operands, "")?;
            self.attributes(
                " ",
                &op.properties.iter().chain(self.with_tensors(op).iter()).cloned().collect(),
                "",
            )?;
            self.out.put(" : ")?;
            self.out.ty(&model[op.results[0]].ty)?;
        } else {
            self.generic(op)?;
            self.out.signature(types(&op.operands), types(&op.results))?;
        }
        self.location(op.location.as_deref(), &op.results)?;
        self.end_line("")
    }

    fn results(&mut self, results: &[ValueId]) -> Result<()> {
        self.assign_labels(results, "");
        let stems: Vec<Name> = results
            .iter()
            .map(|&result| self.label(result).split('#').next().unwrap_or_default().into())
            .collect();
        self.out.list(
            "",
            stems.chunk_by(Name::eq),
            if results.is_empty() { "" } else { " = " },
            |out, group| match group {
                [one] => out.put(one),
                _ => out.show(format_args!("{}:{}", group[0], group.len())),
            },
        )
    }

    /// All but the signature.
    fn generic(&mut self, op: &Op) -> Result<()> {
        let model = self.model;
        if self.has_short_form(op) {
            self.out.put(&op.name)?
        } else {
            self.out.string(op.name.as_bytes())?
        }
        self.values("(", &op.operands, ")")?;
        if !op.successors.is_empty() {
            self.out.list("[", &op.successors, "]", |out, &block| {
                out.put(model[block].label.as_deref().unwrap_or("^bb0"))
            })?;
        }
        self.attributes(" <", &op.properties, ">")?;
        for (index, region) in op.regions.iter().enumerate() {
            self.out.put(if index == 0 { " (" } else { ", " })?;
            self.region(region, false)?;
        }
        self.out.put(if op.regions.is_empty() { "" } else { ")" })?;
        self.attributes(" ", &self.with_tensors(op), "")?;
        self.out.put(" : ")
    }

    fn has_short_form(&self, op: &Op) -> bool {
        let is_listed = |name: &str| SHORT_OPS.split(' ').any(|short| short == name);
        self.is_short
            && op.results.len() == 1
            && op.regions.is_empty()
            && op.name.strip_prefix("tfl.").is_some_and(is_listed)
    }

    /// An op's attributes, and what a flatbuffer said of its results.
    fn with_tensors(&self, op: &Op) -> Attributes {
        let (model, mut attributes) = (self.model, op.attributes.clone());
        if op.results.iter().any(|&result| model[result].slot.is_some()) {
            attributes.set(
                RESULT_TENSORS,
                Attr::array(
                    op.results.iter().map(|&result| Attr::Dict(tensor_record(&model[result]))),
                ),
            );
        }
        attributes
    }

    fn symbol(&mut self, op: &Op, after: &str) -> Result<()> {
        let Some(name) = op.properties.get("sym_name").and_then(Attr::as_str) else {
            return Ok(());
        };
        self.out.attr(&Attr::Symbol(name.into()))?;
        self.out.put(after)
    }

    fn attributes(&mut self, before: &str, attributes: &Attributes, after: &str) -> Result<()> {
        if !attributes.is_empty() {
            self.out.put(before)?;
            self.out.dict(attributes.iter())?;
            self.out.put(after)?;
        }
        Ok(())
    }

    /// The location from the source text, or else one that carries the values' names.
    fn location(&mut self, text: Option<&str>, values: &[ValueId]) -> Result<()> {
        let model = self.model;
        let name_or_unknown = |out: &mut Writer, value: &ValueId| match &model[*value].name {
            Some(name) => out.string(name.as_bytes()),
            None => out.put("unknown"),
        };
        match text {
            Some(text) => self.out.show(format_args!(" loc({text})")),
            None if values
                .iter()
                .all(|&value| model[value].name.is_none() || model[value].slot.is_none()) =>
            {
                Ok(())
            }
            None if values.len() == 1 => self.out.list(" loc(", values, ")", name_or_unknown),
            None => self.out.list(" loc(fused[", values, "])", name_or_unknown),
        }
    }

    fn function(&mut self, id: OpId, inputs: &[Type], results: &[Type]) -> Result<()> {
        let (op, arguments) = (&self.model[id], self.model.arguments(id));
        self.counts = [0; 2];
        self.out.put("func.func ")?;
        op.text("sym_visibility")
            .iter()
            .try_for_each(|visibility| self.out.show(format_args!("{visibility} ")))?;
        self.symbol(op, "")?;
        let dicts = |key| {
            op.attr(key)
                .into_iter()
                .flat_map(Attr::dicts)
                .cloned()
                .chain(std::iter::repeat(Attributes::default()))
        };
        // Branches can only name an entry block that has a label of its own.
        let is_bound = op
            .blocks()
            .next()
            .is_some_and(|entry| self.model[entry].label.is_none() || op.regions[0].len() == 1)
            && arguments.len() == inputs.len();
        self.out.put("(")?;
        for (index, (ty, dict)) in inputs.iter().zip(dicts("arg_attrs")).enumerate() {
            self.out.put(if index == 0 { "" } else { ", " })?;
            if is_bound {
                self.argument(arguments[index], dict)?;
            } else {
                self.out.ty(ty)?;
                self.attributes(" ", &dict, "")?;
            }
        }
        self.out.put(")")?;
        let is_bare = matches!(results, [one] if op.attr("res_attrs").is_none() && !matches!(one.kind(), TypeKind::Function { .. }));
        for (index, (ty, dict)) in results.iter().zip(dicts("res_attrs")).enumerate() {
            self.out.put(if index > 0 {
                ", "
            } else if is_bare {
                " -> "
            } else {
                " -> ("
            })?;
            self.out.ty(ty)?;
            self.attributes(" ", &dict, "")?;
        }
        self.out.put(if is_bare || results.is_empty() { "" } else { ")" })?;
        let is_in_header = |key: &Name| super::function::PROPERTIES.contains(&key.as_str());
        self.attributes(
            " attributes ",
            &op.all_attrs().filter(|(key, _)| !is_in_header(key)).cloned().collect(),
            "",
        )?;
        if op.blocks().next().is_some() {
            self.out.put(" ")?;
            self.region(&op.regions[0], is_bound)?;
        }
        Ok(())
    }

    /// `%name: type {attributes} loc(...)`
    fn argument(&mut self, id: ValueId, mut attributes: Attributes) -> Result<()> {
        let value = &self.model[id];
        self.assign_labels(&[id], "arg");
        self.values("", &[id], ": ")?;
        self.out.ty(&value.ty)?;
        if value.slot.is_some() {
            attributes.set(ARGUMENT_TENSOR, Attr::Dict(tensor_record(value)));
        }
        self.attributes(" ", &attributes, "")?;
        let location = if let Some(Attr::Opaque(text)) = value.extra.get(LOCATION) {
            Some(text.as_str())
        } else {
            None
        };
        self.location(location, &[id])
    }

    /// `is_bound`: the op's own text has named the entry block's arguments.
    fn region(&mut self, region: &[BlockId], is_bound: bool) -> Result<()> {
        let model = self.model;
        self.end_line("{")?;
        for (index, &id) in region.iter().enumerate() {
            let block = &model[id];
            let needs_label = index > 0
                || (!is_bound
                    && (!block.arguments.is_empty()
                        || block.ops.is_empty()
                        || (block.label.is_some() && region.len() > 1)));
            if needs_label {
                let fresh = || if region.len() == 1 { "^bb0" } else { "^litelens.entry" };
                self.out.show(format_args!(
                    "{:1$}{2}",
                    "",
                    2 * self.indent,
                    block.label.as_deref().unwrap_or_else(fresh)
                ))?;
                for (position, &argument) in block.arguments.iter().enumerate() {
                    self.out.put(if position == 0 { "(" } else { ", " })?;
                    self.argument(argument, Attributes::default())?;
                }
                self.end_line(if block.arguments.is_empty() { ":" } else { "):" })?;
            }
            self.indent += 1;
            block.ops.iter().try_for_each(|&op| self.op(op))?;
            self.indent -= 1;
        }
        self.out.show(format_args!("{:1$}}}", "", 2 * self.indent))
    }
}
