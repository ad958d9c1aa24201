//! Writes NumPy arrays as a stream, in types that are known only at run time.

use crate::diagnostic::Result;
use crate::exec::{Data, Tensor};
use crate::fail;
use crate::ir::{Float, Scalar};

/// NumPy has no 4-bit, bf16 or f8 type, so those are widened.
pub fn widened(stored: Scalar) -> Scalar {
    match stored {
        Scalar::Float(Float::BF16 | Float::F8E4M3FN | Float::F8E5M2) => Scalar::F32,
        Scalar::Int(bits @ 2.., sign) => Scalar::Int(bits.next_power_of_two().max(8), sign),
        other => other,
    }
}

/// NumPy's name for elements that are `parts` numbers each.
pub fn type_name(scalar: Scalar, parts: usize) -> String {
    let kind = match scalar {
        Scalar::BOOL => 'b',
        Scalar::Float(_) if parts == 2 => 'c',
        Scalar::Float(_) => 'f',
        _ if scalar.is_unsigned() => 'u',
        _ => 'i',
    };
    format!("<{kind}{}", scalar.bytes() * parts)
}

/// All that comes before the elements.
pub fn header(type_name: &str, shape: &[impl std::fmt::Display]) -> Vec<u8> {
    let shape: String = shape.iter().map(|size| format!("{size},")).collect();
    let fields = format!("{{'descr': '{type_name}', 'fortran_order': False, 'shape': ({shape})}}");
    let len = (fields.len() + 11).next_multiple_of(64) - 10;
    let padded = format!("{fields:0$}\n", len - 1);
    [b"\x93NUMPY\x01\x00", &(len as u16).to_le_bytes()[..], padded.as_bytes()].concat()
}

/// Writes tensors of one shape as one array, with `shape` as its own. Strings have no `layout`.
pub fn write(
    tensors: &mut dyn Iterator<Item = Result<Tensor>>,
    shape: &[usize],
    layout: Option<(Scalar, usize)>,
    sink: &mut dyn std::io::Write,
) -> Result<()> {
    let Some((scalar, parts)) = layout.map(|(scalar, parts)| (widened(scalar), parts)) else {
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let all = tensors.iter().map(Tensor::elements).collect::<Result<Vec<_>>>()?;
        let texts = || {
            all.iter().flat_map(|texts| texts.iter().map(|text: &std::sync::Arc<[u8]>| &text[..]))
        };
        let longest = texts().map(<[u8]>::len).max().unwrap_or(0).max(1);
        crate::limits::WRITTEN_BYTES.check(longest as u64 * texts().count() as u64)?;
        sink.write_all(&header(&format!("|S{longest}"), shape))?;
        let zeros = vec![0; longest];
        return texts()
            .try_for_each(|text| Ok(sink.write_all(&[text, &zeros[text.len()..]].concat())?));
    };
    sink.write_all(&header(&type_name(scalar, parts), shape))?;
    for tensor in tensors {
        let mut bytes = Vec::new();
        let mut push =
            |bits: u64| bytes.extend(bits.to_le_bytes().into_iter().take(scalar.bytes()));
        match (tensor?.data(), scalar) {
            (Data::Int(values), _) => values.iter().for_each(|&value| push(value as u64)),
            (Data::Float(values), Scalar::F32) => {
                bytes = values.iter().flat_map(|x| x.to_le_bytes()).collect()
            }
            (Data::Float(values), Scalar::Float(float)) => {
                values.iter().for_each(|&x| push(float.encode(x.into())))
            }
            (Data::Complex(values), Scalar::Float(float)) => {
                values.as_flattened().iter().for_each(|&x| push(float.encode(x.into())))
            }
            _ => fail!("its values are not of its type"),
        }
        sink.write_all(&bytes)?;
    }
    Ok(())
}
