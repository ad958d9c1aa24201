//! Static quantization: integer activations, from their measured ranges.

use super::{Activations, Encoded, Encoding};
use crate::diagnostic::Result;
use crate::ir::OpId;
use crate::ir::edit::Editor;

pub struct Ranges;

pub struct Applied {
    pub left_float: Vec<(OpId, String)>,
    pub weights: Vec<(OpId, usize, Encoded)>,
}

pub fn apply(_: &mut Editor, _: &[(OpId, Encoding, Activations)], _: &Ranges) -> Result<Applied> {
    crate::fail!("not built yet")
}
