//! The function that samples go to, and the names of its inputs.

use crate::diagnostic::Result;
use crate::fail;
use crate::ir::{Attr, Model, OpId, Type, ValueId};
use crate::tflite::dialect::{EXPORTED_NAMES, INDEX_PATH};

pub struct Port {
    /// Its name in the signature first, then its tensor's.
    names: Vec<String>,
    pub ty: Type,
}

impl Port {
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// Lower is a closer match: one input's tensor can have another's name in the signature.
    pub fn rank_of(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }
}

pub fn named(ports: &[Port], name: &str) -> Option<usize> {
    let ranks = ports.iter().enumerate();
    ranks.filter_map(|(index, port)| Some((port.rank_of(name)?, index))).min().map(|found| found.1)
}

pub fn listed(ports: &[Port]) -> String {
    let each = ports.iter().map(|port| format!("`{}` ({})", port.name(), port.ty.label()));
    each.collect::<Vec<_>>().join(", ")
}

fn functions(model: &Model) -> Vec<OpId> {
    let Some(document) = model.documents.first() else { return Vec::new() };
    let mut all = model.descendants(document.module, |op| !op.is_function());
    all.retain(|&op| model[op].is_function());
    all
}

/// The model's signatures, or its public functions if it has none. The default is first.
pub fn signatures(model: &Model) -> Vec<(String, OpId)> {
    let all = functions(model);
    let keys = |&function: &OpId| {
        let keys = model[function].attr(EXPORTED_NAMES).and_then(Attr::as_list).unwrap_or_default();
        keys.into_iter().filter_map(move |key| Some((key.as_str()?.to_owned(), function)))
    };
    let mut found: Vec<(String, OpId)> = all.iter().flat_map(keys).collect();
    if found.is_empty() {
        let public = all.iter().filter(|&&op| model[op].text("sym_visibility") != Some("private"));
        found.extend(public.map(|&op| (model[op].text("sym_name").unwrap_or("main").into(), op)));
        found.sort_by_key(|(name, _)| name != "main");
    }
    found
}

/// By its signature's key or its own name.
pub fn choose(model: &Model, signature: Option<&str>) -> Result<(String, OpId)> {
    let known = signatures(model);
    let found = match signature {
        None => known.first().cloned(),
        Some(name) => known.iter().find(|(key, _)| key == name).cloned().or_else(|| {
            let has_name = |&op: &OpId| model[op].text("sym_name") == Some(name);
            functions(model).into_iter().find(has_name).map(|op| (name.into(), op))
        }),
    };
    match (found, signature) {
        (Some(found), _) => Ok(found),
        (None, Some(name)) if !known.is_empty() => {
            let keys: Vec<&str> = known.iter().map(|(key, _)| key.as_str()).collect();
            fail!("there is no signature `{name}`; the model has `{}`", keys.join("`, `"))
        }
        _ => fail!("the model has no public function to run"),
    }
}

pub fn ports(model: &Model, function: OpId) -> Vec<Port> {
    let mut paths = model[function].attr("arg_attrs").into_iter().flat_map(Attr::dicts);
    let port = |(position, &argument): (usize, &ValueId)| {
        let value = &model[argument];
        let path = paths.next().and_then(|path| path.get(INDEX_PATH)?.as_list()?.pop());
        let tensor = value.name.as_deref().unwrap_or_default();
        let short = tensor.trim_start_matches("serving_default_").trim_end_matches(":0");
        let index = value.slot.map_or(position, |slot| slot.tensor as usize);
        let label = value.label.as_deref().unwrap_or_default().trim_start_matches('%');
        let names =
            [path.as_ref().and_then(Attr::as_str).unwrap_or_default(), tensor, short, label];
        let names = names.into_iter().filter(|name| !name.is_empty()).map(str::to_owned);
        Port { names: names.chain([format!("tensor_{index}")]).collect(), ty: value.ty.clone() }
    };
    model.arguments(function).iter().enumerate().map(port).collect()
}
