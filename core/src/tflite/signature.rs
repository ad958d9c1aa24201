//! Signatures, which MLIR keeps as `tf_saved_model` attributes on functions.
//!
//! Those attributes cannot order a signature's entries or give a function two signatures, so the
//! reader keeps the file's own tables wherever they differ from what the attributes imply.

use super::dialect::{EXPORTED_NAMES, INDEX_PATH};
use crate::ir::{Attr, Attributes, Model, OpId, Scalar, ValueId};

pub const FIELD: &str = "signature_defs";
const SIDES: [(&str, &str); 2] = [("inputs", "arg_attrs"), ("outputs", "res_attrs")];

fn side_values<'m>(model: &'m Model, function: OpId, side: &str) -> &'m [ValueId] {
    match side {
        "inputs" => model.arguments(function),
        _ => model.terminator(function).map_or(&[], |last| &last.operands),
    }
}

pub fn annotate(
    model: &mut Model,
    functions: &[OpId],
    fields: &mut Attributes,
    module: &mut Attributes,
) {
    let Some(stored) = fields.get(FIELD).cloned() else { return };
    for signature in stored.dicts() {
        let Some(&function) = functions.get(signature.int("subgraph_index").unwrap_or(0) as usize)
        else {
            continue;
        };
        if model[function].attr(EXPORTED_NAMES).is_some() {
            continue;
        }
        for (side, attribute) in SIDES {
            let entries = signature.get(side).into_iter().flat_map(Attr::dicts);
            let mut names = rustc_hash::FxHashMap::<i64, Vec<&Attr>>::default();
            for entry in entries {
                names
                    .entry(entry.int("tensor_index").unwrap_or(0))
                    .or_default()
                    .extend(entry.get("name"));
            }
            let path = |&value: &ValueId| {
                let name =
                    model[value].slot.and_then(|slot| names.get_mut(&slot.tensor.into())?.pop());
                Attr::Dict(
                    name.map(|name| (INDEX_PATH.into(), Attr::array([name.clone()])))
                        .into_iter()
                        .collect(),
                )
            };
            let mut paths: Vec<Attr> =
                side_values(model, function, side).iter().rev().map(path).collect();
            paths.reverse();
            if paths.iter().any(|path| path.as_dict().is_some_and(|path| !path.is_empty())) {
                model[function].properties.set(attribute, Attr::array(paths));
            }
        }
        let key = signature.get("signature_key").cloned().unwrap_or("".into());
        model[function].attributes.set(EXPORTED_NAMES, Attr::array([key]));
        model[function].properties.remove("sym_visibility");
    }
    let tensor_of = |_, value: ValueId| model[value].slot.map(|slot| slot.tensor as usize);
    if implied(model, functions, &tensor_of) == stored {
        fields.remove(FIELD);
    }
    // TensorFlow accepts this mark only if every public function and argument has a name.
    let is_named = |&function: &OpId| {
        let has_paths = SIDES.iter().all(|(side, attribute)| {
            let paths = model[function].attr(attribute).into_iter().flat_map(Attr::dicts);
            paths.filter(|path| !path.is_empty()).count()
                == side_values(model, function, side).len()
        });
        model[function].attr("sym_visibility").is_some()
            || (has_paths && model[function].attr(EXPORTED_NAMES).is_some())
    };
    if stored.dicts().next().is_some() && functions.iter().all(is_named) {
        module.set("tf_saved_model.semantics", Attr::Unit);
    }
}

/// The signature tables that the functions' attributes describe.
pub fn implied(
    model: &Model,
    functions: &[OpId],
    tensor_of: &dyn Fn(usize, ValueId) -> Option<usize>,
) -> Attr {
    let index = |key: &str, index: usize| {
        (index != 0).then(|| {
            (key.into(), Attr::int(index as i64, Scalar::Int(32, crate::ir::Sign::Unsigned)))
        })
    };
    let mut signatures = Vec::new();
    for (subgraph, &function) in functions.iter().enumerate() {
        let sides = SIDES.map(|(side, attribute)| {
            let paths = model[function].attr(attribute).into_iter().flat_map(Attr::dicts);
            let entries = side_values(model, function, side).iter().zip(paths).filter_map(
                |(&value, path)| {
                    let name = path.get(INDEX_PATH)?.as_list()?.pop()?;
                    let name =
                        name.as_int().map_or(name, |position| position.to_string().as_str().into());
                    Some(Attr::Dict(
                        index("tensor_index", tensor_of(subgraph, value)?)
                            .into_iter()
                            .chain([("name".into(), name)])
                            .collect(),
                    ))
                },
            );
            (side.into(), Attr::array(entries))
        });
        for key in model[function].attr(EXPORTED_NAMES).and_then(Attr::as_list).unwrap_or_default()
        {
            let fields = sides.iter().cloned().chain([("signature_key".into(), key)]);
            signatures.push(Attr::Dict(fields.chain(index("subgraph_index", subgraph)).collect()));
        }
    }
    Attr::array(signatures)
}

/// The kept tables with their tensors renumbered, if they still say what the attributes do.
/// `renumber` gives None for a tensor that is no longer an input or an output.
pub fn reconcile(
    kept: &Attr,
    implied: &Attr,
    renumber: &dyn Fn(usize, i64) -> Option<usize>,
) -> Option<Attr> {
    let mut signatures = Vec::new();
    for signature in kept.dicts() {
        let mut signature = signature.clone();
        let subgraph = signature.int("subgraph_index").unwrap_or(0) as usize;
        for (side, _) in SIDES {
            let Some(entries) = signature.get(side) else { continue };
            let entries = entries.dicts().map(|entry| {
                let mut entry = entry.clone();
                let tensor = renumber(subgraph, entry.int("tensor_index").unwrap_or(0))?;
                entry.set("tensor_index", Attr::int(tensor as i64, Scalar::I64));
                Some(Attr::Dict(entry))
            });
            signature.set(side, Attr::Array(entries.collect::<Option<_>>()?));
        }
        signatures.push(Attr::Dict(signature));
    }
    let kept = Attr::array(signatures);
    entries(implied).is_subset(&entries(&kept)).then_some(kept)
}

/// Each entry as (signature, subgraph, side, name, tensor).
fn entries(signatures: &Attr) -> rustc_hash::FxHashSet<(&str, i64, &str, &str, i64)> {
    fn text<'a>(fields: &'a Attributes, key: &str) -> &'a str {
        fields.get(key).and_then(Attr::as_str).unwrap_or_default()
    }
    let mut all = rustc_hash::FxHashSet::default();
    for signature in signatures.dicts() {
        let (key, subgraph) =
            (text(signature, "signature_key"), signature.int("subgraph_index").unwrap_or(0));
        for (side, _) in SIDES {
            let entries = signature.get(side).into_iter().flat_map(Attr::dicts);
            all.extend(entries.map(|entry| {
                (key, subgraph, side, text(entry, "name"), entry.int("tensor_index").unwrap_or(0))
            }));
        }
    }
    all
}
