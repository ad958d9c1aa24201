//! Pins as text: `7=CPU`, `3-9=GPU:float`, or with a function's name or index, `body@2=CPU`.

use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::place::assign::{Pin, Pins};
use crate::workspace::Workspace;
use std::cell::LazyCell;

/// One pin as it is written.
pub struct Written<'t> {
    function: Option<&'t str>,
    ops: std::ops::RangeInclusive<usize>,
    pin: Pin,
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

pub fn parse_pins(text: &str) -> Result<Vec<Written<'_>>> {
    let refuse = |item| {
        Error::new(format!("`{item}` is not a pin such as 7=CPU, 3-9=GPU:float or body@2=CPU"))
    };
    items(text).map(|item| parse(item).ok_or_else(|| refuse(item))).collect()
}

fn parse(item: &str) -> Option<Written<'_>> {
    let (ops, wanted) = item.split_once('=')?;
    let (function, ops) =
        ops.rsplit_once('@').map_or((None, ops), |(function, ops)| (Some(function), ops));
    let (first, last) = ops.split_once('-').unwrap_or((ops, ops));
    let (device, is_quantized) = match wanted.split_once(':') {
        None => (wanted, None),
        Some((device, ty)) => {
            let index = ["float", "quantized"]
                .iter()
                .position(|known| known.eq_ignore_ascii_case(ty.trim()))?;
            (device, Some(index == 1))
        }
    };
    let ops = first.trim().parse().ok()?..=last.trim().parse().ok()?;
    let pin = Pin { text: item.into(), device: device.trim().into(), is_quantized };
    (!ops.is_empty()).then_some(Written { function, ops, pin })
}

/// The pins with that of `op` changed. An empty `wanted` removes it.
pub fn with_pin(text: &str, op: &str, wanted: &str) -> String {
    let others = items(text).filter(|item| item.split('=').next() != Some(op)).map(String::from);
    others
        .chain((!wanted.is_empty()).then(|| format!("{op}={wanted}")))
        .collect::<Vec<_>>()
        .join(",")
}

impl Workspace {
    /// Of two pins on one op, the later holds.
    pub(super) fn pins(&self, text: &str) -> Result<Pins> {
        let (mut pins, main) = (Pins::default(), LazyCell::new(|| self.overview().main));
        for Written { function, ops, pin } in parse_pins(text)? {
            let named = |name: &str| {
                self.functions
                    .iter()
                    .position(|function| function.name == name)
                    .or(name.parse().ok())
            };
            let index = function.map_or_else(|| Some(*main), named);
            let Some(function) = index.and_then(|index| self.functions.get(index)) else {
                fail!("the pin `{}` names no function of the model", pin.text);
            };
            let Some(pinned) = function.ops.get(ops) else {
                fail!(
                    "the pin `{}` is past the {} ops of @{}",
                    pin.text,
                    function.ops.len(),
                    function.name
                );
            };
            pins.extend(pinned.iter().map(|&op| (op, pin.clone())));
        }
        Ok(pins)
    }
}
