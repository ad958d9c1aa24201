//! Variables and hash tables, which ops reach through handles.

use crate::diagnostic::{Error, Result};
use crate::exec::call::Call;
use crate::exec::{Data, Tensor};
use crate::fail;
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct Table {
    positions: Arc<FxHashMap<Key, usize>>,
    values: Tensor,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Int(i64),
    Text(Arc<[u8]>),
}

fn keys(tensor: &Tensor) -> Result<Vec<Key>> {
    match tensor.data() {
        Data::Text(texts) => Ok(texts.iter().cloned().map(Key::Text).collect()),
        _ => Ok(tensor.ints()?.iter().copied().map(Key::Int).collect()),
    }
}

/// The handle of a resource that is about to be read.
fn handle(call: &Call) -> Result<i64> {
    call.resources.fault.clone().map_or_else(|| call.one_int(0), Err)
}

pub fn var_handle(call: &mut Call) -> Result<Tensor> {
    let name = (call.text("container").into(), call.text("shared_name").into());
    let next = call.resources.handles.len() as i64;
    Ok(Tensor::scalar(*call.resources.handles.entry(name).or_insert(next)))
}

pub fn read_variable(call: &mut Call) -> Result<Tensor> {
    let value = call.resources.variables.get(&handle(call)?).cloned();
    value.ok_or_else(|| Error::new("it reads a variable that has no value yet"))
}

pub fn assign_variable(call: &mut Call) -> Result<Vec<Tensor>> {
    let (handle, value) = (call.one_int(0)?, call.take(1)?);
    call.resources.variables.insert(handle, value);
    Ok(Vec::new())
}

/// Only the first import into a table counts, as in the runtime.
pub fn import(call: &mut Call) -> Result<Vec<Tensor>> {
    let (handle, keys, values) = (call.one_int(0)?, keys(call.input(1)?)?, call.take(2)?);
    if keys.len() != values.len() {
        fail!("it has {} keys but {} values", keys.len(), values.len());
    }
    let values = values.reshaped([keys.len()])?;
    let positions =
        Arc::new(keys.into_iter().enumerate().rev().map(|(at, key)| (key, at)).collect());
    call.resources.tables.entry(handle).or_insert(Table { positions, values });
    Ok(Vec::new())
}

pub fn find(call: &mut Call) -> Result<Tensor> {
    let Some(table) = call.resources.tables.get(&handle(call)?) else {
        fail!("it reads a table that has no values yet");
    };
    let (wanted, default) = (call.input(1)?, call.input(2)?.clone().reshaped([1])?);
    let choices = super::slice::join(&[&table.values, &default], 0)?;
    let position = |key| table.positions.get(&key).copied().unwrap_or(table.values.len());
    choices.rows(wanted.shape(), 1, &mut keys(wanted)?.into_iter().map(position))
}

pub fn size(call: &mut Call) -> Result<Tensor> {
    let table = call.resources.tables.get(&handle(call)?);
    Tensor::vector(vec![table.map_or(0, |table| table.positions.len() as i64)])
}
