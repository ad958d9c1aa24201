//! The devices that a file itself names.

use super::wrapped;
use crate::ir::{Attr, Model, Name, Op, OpId};
use std::slice::from_ref;

/// The device of each op, by index, where the op or one around it names one.
pub fn declared_devices(model: &Model) -> Vec<Option<Name>> {
    let mut devices: Vec<Option<Name>> = vec![None; model.ops.len()];
    // Each entry: ops, the device that they inherit, and the nearest `tf_device.replicate`.
    let mut pending: Vec<(&[OpId], Option<Name>, Option<&Op>)> =
        model.documents.iter().map(|document| (from_ref(&document.module), None, None)).collect();
    while let Some((ops, inherited, replicate)) = pending.pop() {
        for &id in ops {
            let op = &model[id];
            let own = own_device(op).or_else(|| own_device(&model[wrapped(model, id)?]));
            let device = own.map(|device| resolve(device, replicate)).or(inherited.clone());
            for block in op.blocks() {
                let places_children = op.is_function() || op.dialect() == "tf_device";
                let passed = if places_children { &device } else { &inherited };
                let replicate = if op.name == "tf_device.replicate" { Some(op) } else { replicate };
                pending.push((&model[block].ops, passed.clone(), replicate));
            }
            devices[id.index()] = device;
        }
    }
    devices
}

fn own_device(op: &Op) -> Option<&str> {
    // Most ops have none, which one pass tells.
    op.all_attrs().find(|(key, _)| key.ends_with("device"))?;
    let keys = ["tac.device", "device", "tf.device"];
    keys.into_iter().filter_map(|key| op.text(key)).find(|device| !device.is_empty())
}

/// An alias of `replicate` stands for one device per replica.
fn resolve(device: &str, replicate: Option<&Op>) -> Name {
    let replicas = replicate.and_then(|op| op.attr("devices")?.as_dict()?.get(device)?.as_list());
    let Some(replicas) = replicas.filter(|replicas| !replicas.is_empty()) else {
        return short_device(device).into();
    };
    let mut seen = rustc_hash::FxHashSet::default();
    let names = replicas.iter().filter_map(Attr::as_str).map(short_device);
    names.filter(|name| seen.insert(name.clone())).collect::<Vec<_>>().join(",").into()
}

/// `/job:worker/replica:0/task:0/device:TPU:0` is `TPU:0`.
fn short_device(device: &str) -> String {
    let is_host_part =
        |part: &&str| ["job:", "replica:", "task:"].iter().any(|key| part.starts_with(key));
    let mut parts = device.rsplit('/').filter(|part| !part.is_empty());
    match parts.find(|part| !is_host_part(part)) {
        Some(part) => part.strip_prefix("device:").unwrap_or(part).to_ascii_uppercase(),
        None => device.to_owned(),
    }
}
