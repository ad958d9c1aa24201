//! Tells a file's format by its content, and says what it is when it is no model.

use super::Workspace;
use crate::diagnostic::{BYTE_ORDER_MARK, Result};
use crate::ir::{Blob, Model};
pub use crate::tflite::bundle::Member;
use crate::tflite::{self, bundle};
use crate::{fail, limits, mlir};

const HEAD_BYTES: u64 = 1024;

/// The models in a bundle, or None if the file is not one.
pub fn bundle_members(file: &Blob) -> Result<Option<Vec<Member>>> {
    let head = file.head(HEAD_BYTES)?;
    let members = match () {
        _ if !is_bundle(&head) => return Ok(None),
        _ if head.starts_with(bundle::LITERTLM_MAGIC) => bundle::litertlm_members(file.clone())?,
        _ => bundle::zip_members(file.clone())?,
    };
    if members.is_empty() {
        fail!("this is an archive, but it holds no TFLite model");
    }
    Ok(Some(members))
}

/// Roughly the least memory that opening the model takes, or None for a bundle. It costs only a few
/// reads to tell.
pub fn opening_bytes(file: &Blob) -> Result<Option<u64>> {
    const BYTES_PER_OP: u64 = 800;
    let head = file.head(HEAD_BYTES)?;
    Ok((!is_bundle(&head)).then(|| match is_tflite(&head) {
        true => tflite::operator_count(file.clone()).map_or(0, |count| count as u64 * BYTES_PER_OP),
        false => file.len(),
    }))
}

fn is_bundle(head: &[u8]) -> bool {
    // MediaPipe pads the start of a zip, so that the models in it are aligned.
    let start = head.iter().position(|&byte| byte != 0).filter(|&start| start < 16);
    let is_zip = start.is_some_and(|start| head[start..].starts_with(b"PK\x03\x04"));
    !is_tflite(head) && (is_zip || head.starts_with(bundle::LITERTLM_MAGIC))
}

fn is_tflite(head: &[u8]) -> bool {
    head.get(4..8) == Some(tflite::IDENTIFIER.as_bytes())
}

/// What a file is, if its start shows that it is not MLIR text.
fn other_kind(head: &[u8]) -> Option<&'static str> {
    const KINDS: [(&[u8], &str); 12] = [
        (
            b"ml\xefr",
            "MLIR bytecode; turn it into text with `mlir-opt FILE -o model.mlir`, or with your dialect's tool, such as `stablehlo-opt` or `tf-opt`",
        ),
        (
            b"version https://git-lfs",
            "a Git LFS pointer, not the model; fetch the model with `git lfs pull`",
        ),
        (b"<", "a web page, not a model; download the raw file instead"),
        (b"\xff\xfe", "UTF-16 text, and MLIR is UTF-8; save it as UTF-8"),
        (b"\xfe\xff", "UTF-16 text, and MLIR is UTF-8; save it as UTF-8"),
        (b"\x1f\x8b", "compressed with gzip; unpack it first"),
        (b"\x89hdf", "an HDF5 file, such as a Keras model; convert it to .tflite first"),
        (b"gguf", "a GGUF model, not a .tflite or .mlir file"),
        (b"\x89png", "a PNG image, not a model"),
        (b"\xff\xd8\xff", "a JPEG image, not a model"),
        (b"%pdf-", "a PDF document, not a model"),
        (b"\x93numpy", "a NumPy array, not a model"),
    ];
    let start =
        head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    let known = KINDS.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, kind)| *kind);
    known.or(head.contains(&0).then_some(
        "not a model: MLIR text has no NUL bytes, and a TFLite file has `TFL3` at byte 4",
    ))
}

/// A stray line of any text can pass for an op of an unknown dialect, but not for these.
fn looks_like_mlir(model: &Model) -> bool {
    let is_convincing = |op: &crate::ir::Op| {
        !op.implicit && (super::is_scope(op) || op.verbatim.is_none() || !op.results.is_empty())
    };
    model.ops.iter().any(|op| {
        is_convincing(op)
            && op.name.contains('.')
            && (!op.results.is_empty() || !op.regions.is_empty() || !op.operands.is_empty())
    })
}

impl Workspace {
    /// Opens a `.tflite` or MLIR file. Fails only if there is nothing to show.
    pub fn open(file: Blob) -> Result<Self> {
        let head = file.head(HEAD_BYTES)?;
        if is_tflite(&head) {
            let (file_bytes, (model, diagnostics)) = (file.len(), tflite::read(file)?);
            return Ok(Self { file_bytes, ..Self::new(model, diagnostics, None) });
        }
        if let Some(kind) = other_kind(&head) {
            fail!("this is {kind}");
        }
        limits::TEXT_BYTES.check(file.len())?;
        // Most of a text that is too long to edit is weights, which need not stay in memory.
        let kept = (file.len() > limits::EDITED_BYTES.most).then(|| file.clone());
        let (model, diagnostics, lines) = mlir::read(file.to_vec()?, kept, &[]);
        match diagnostics.first() {
            _ if looks_like_mlir(&model) => {
                Ok(Self { file_bytes: file.len(), ..Self::new(model, diagnostics, Some(lines)) })
            }
            Some(first) => fail!(
                "this is not a model: it is not a TFLite file, and as MLIR it fails at {first}"
            ),
            None if file.is_empty() => fail!("the file is empty"),
            None => fail!("this is not a model: the text holds no MLIR ops"),
        }
    }
}
