//! Puts encoded weights into a model.

use super::forms::quantizes_input_asymmetrically;
use super::{Encoded, Mode, Task, Use, fold};
use crate::edit::{Editor, Place};
use crate::ir::*;
use crate::ops;
use crate::tflite::{self, kept};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Rewriter {
    pub editor: Editor,
    /// By float value: the first `dequantize` that gives its values now.
    decoded: FxHashMap<ValueId, ValueId>,
    hybrid_ops: Vec<OpId>,
}

/// One weight in one function.
struct Forms {
    encoded: ValueId,
    decoded: Option<ValueId>,
}

impl Rewriter {
    pub fn new(model: &Model) -> Self {
        Self {
            editor: Editor::new(model.clone()),
            decoded: FxHashMap::default(),
            hybrid_ops: Vec::new(),
        }
    }

    /// Gives the task's ops the encoded weight. Static ops are left to their own pass.
    pub fn store(&mut self, task: &Task, encoded: &Encoded) {
        let mut by_constant = FxHashMap::<ValueId, Forms>::default();
        let blocks = self.block_scales(&encoded.ty);
        for &Use { op, operand, stored, mode } in task.uses.iter().filter(|at| !at.mode.is_static())
        {
            let forms = by_constant.entry(stored).or_insert_with(|| Forms {
                encoded: self.constant(stored, encoded, blocks.as_ref()),
                decoded: None,
            });
            let old = self.editor[op].operands[operand];
            let new = match mode {
                Mode::Dynamic(_) => {
                    self.hybrid_ops.push(op);
                    forms.encoded
                }
                _ => self.decode(forms, old),
            };
            if blocks.is_none() {
                self.decoded.entry(old).or_insert(forms.decoded.unwrap_or(forms.encoded));
            } else {
                self.unfuse_activation(op);
            }
            self.editor.set_operand(op, operand, new);
            if task.bytes != 4 * task.values.count() {
                // The version may have been that of a sparse kernel.
                self.editor.op_mut(op);
            }
        }
    }

    fn decode(&mut self, forms: &mut Forms, like: ValueId) -> ValueId {
        *forms.decoded.get_or_insert_with(|| self.dequantize(forms.encoded, like))
    }

    fn dequantize(&mut self, encoded: ValueId, like: ValueId) -> ValueId {
        let ty = self.editor[encoded].ty.with_element(Scalar::F32.into());
        let decoded = self.editor.tensor_like(like, "_dequant", ty);
        self.editor.convert(Place::Following(encoded), ops::DEQUANTIZE, encoded, decoded);
        decoded
    }

    fn constant(
        &mut self,
        old: ValueId,
        encoded: &Encoded,
        blocks: Option<&BlockScales>,
    ) -> ValueId {
        let suffix = format!("_{}", encoded.ty.element_label());
        let Some((blocks, quantized)) = blocks.zip(encoded.ty.quantized()) else {
            return self.editor.recode(old, &suffix, encoded.ty.clone(), encoded.data.clone());
        };
        let scales = self.editor.tensor_like(old, "_scales", blocks.ty.clone());
        self.editor.define(Place::Following(old), scales, blocks.data.clone());
        let index = self.editor.pin(scales, blocks.buffer);
        let ty = encoded.ty.with_element(Quantized::new(quantized.storage, None).into());
        let constant = self.editor.recode(old, &suffix, ty, encoded.data.clone());
        let fields = [("scales", index.into()), ("zero_points", -1), ("block_size", blocks.size)];
        let fields = Attributes::from(fields.map(|(key, n)| (key, Attr::int(n, Scalar::I32))));
        let details = Attr::Dict([("BlockwiseQuantization", Attr::Dict(fields))].into());
        let quantization = Attr::Dict([("details", details)].into());
        self.editor.model_mut()[constant].extra.set("quantization", quantization);
        debug_assert!(tflite::blockwise(&self.editor[constant]).is_some());
        constant
    }

    /// A file keeps the scales of blocks as a tensor of their own, here with a new buffer.
    fn block_scales(&mut self, ty: &Type) -> Option<BlockScales> {
        let scales = ty.quantized()?.scales.as_ref()?;
        let Granularity::Blocks { sizes, grid } = &scales.granularity else { return None };
        let halves = scales.scales.iter().map(|&scale| Float::F16.encode(scale) as u16);
        let bytes: Vec<u8> = halves.flat_map(u16::to_le_bytes).collect();
        let module = self.editor.documents.first()?.module;
        let attributes = &mut self.editor.model_mut()[module].attributes;
        let buffer = attributes.int(kept::BUFFER_COUNT).unwrap_or(1).max(1);
        attributes.set(kept::BUFFER_COUNT, Attr::int(buffer + 1, Scalar::I64));
        Some(BlockScales {
            ty: Type::tensor(Some(grid), Scalar::F16.into()),
            data: Data::Dense(bytes.into()),
            size: sizes.last()?.1,
            buffer: buffer as u32,
        })
    }

    /// LiteRT's own blockwise kernel passes over a fused activation, so it becomes an op.
    fn unfuse_activation(&mut self, id: OpId) {
        let op = &self.editor[id];
        let (Some(activation), &[result]) = (ops::fused_activation(op), &*op.results) else {
            return;
        };
        let name = format!("tfl.{}", activation.to_ascii_lowercase());
        let linear = self.editor.tensor_like(result, "_linear", self.editor[result].ty.clone());
        let mut op = self.editor[id].clone();
        set_option(&mut op, "fused_activation_function", "NONE".into());
        self.editor.replace(id, Op { results: [linear].into(), ..op });
        self.editor.convert(Place::After(id), &name, linear, result);
    }

    /// `bystanders` are ops that no rule is about. Where one reads a weight that has been encoded,
    /// it reads that too, so that the file need not keep the float copy.
    pub fn finish(mut self, bystanders: impl Iterator<Item = OpId>) -> Model {
        for id in bystanders {
            if ops::is_quantizer(&self.editor[id]) {
                continue;
            }
            for operand in 0..self.editor[id].operands.len() {
                let old = self.editor[id].operands[operand];
                let Some(&(mut new)) = self.decoded.get(&old) else { continue };
                if !self.editor[new].ty.is_float() {
                    new = self.dequantize(new, old);
                    self.decoded.insert(old, new);
                }
                self.editor.set_operand(id, operand, new);
            }
        }
        let mut seen = FxHashSet::default();
        self.hybrid_ops.retain(|&op| seen.insert(op));
        for &id in &self.hybrid_ops {
            if quantizes_input_asymmetrically(&self.editor[id]) {
                set_option(self.editor.op_mut(id), "asymmetric_quantize_inputs", true.into());
            }
        }
        // Delegates want the bias of a hybrid op to be a plain constant.
        fold(&mut self.editor, self.hybrid_ops);
        self.editor.finish()
    }
}

struct BlockScales {
    ty: Type,
    data: Data,
    size: i64,
    buffer: u32,
}

fn set_option(op: &mut Op, name: &str, value: Attr) {
    op.attributes.remove(name);
    op.properties.set(name, value);
}
