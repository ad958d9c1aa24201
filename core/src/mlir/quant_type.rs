//! `!quant.uniform` and `!quant.any`.

use super::parser::Parser;
use crate::diagnostic::{Error, Result};
use crate::ir::{Granularity, Quantized, Scalar, Scales, Sign, TypeKind};

impl Parser<'_> {
    /// `<i8<-127:127>:f32:3, {0.1, 0.2:4}>`
    pub fn quantized(&mut self, has_scales: bool) -> Result<Quantized> {
        self.cursor.expect("<")?;
        let start = self.cursor;
        let word = self.cursor.word();
        let unsigned = word.strip_prefix('u').and_then(|bits| bits.parse().ok());
        let storage =
            match unsigned.map(|bits| Scalar::Int(bits, Sign::Unsigned)).or(Scalar::named(word)) {
                Some(Scalar::Int(bits @ 1..=64, Sign::Signed)) => Scalar::Int(bits, Sign::Signless),
                Some(scalar @ Scalar::Int(1..=64, _)) => scalar,
                Some(scalar @ Scalar::Float(_)) if scalar.bits() == 8 => scalar,
                _ => return Err(start.expected("a storage type such as `i8` or `u8`")),
            };
        let spells_sign = word.starts_with("ui") || word.starts_with("si");
        let mut quantized = Quantized { spells_sign, ..Quantized::new(storage, None) };
        if self.cursor.eat("<") {
            let start = self.cursor.at;
            let least = self.cursor.integer()?;
            self.cursor.expect(":")?;
            let range = (least, self.cursor.integer()?);
            self.cursor.expect(">")?;
            if !storage.is_float() && (range.0 < quantized.range.0 || range.1 > quantized.range.1) {
                return Err(Error::new(format!("this range does not fit in {word}")).at(start));
            }
            quantized.range = range;
        }
        quantized.expressed = if self.cursor.eat(":") { self.ty()? } else { TypeKind::None.into() };
        if has_scales {
            quantized.scales = Some(self.scales()?);
        }
        self.cursor.expect(">")?;
        Ok(quantized)
    }

    fn scales(&mut self) -> Result<Scales> {
        let mut granularity = Granularity::Tensor;
        if self.cursor.eat(":") {
            granularity = match self.cursor.eat("{") {
                true => Granularity::Blocks {
                    sizes: self.list("}", Self::block_size)?,
                    grid: Vec::new(),
                },
                false => Granularity::Axis(self.cursor.integer()?),
            };
        }
        self.cursor.expect(",")?;
        let start = self.cursor.at;
        let mut scales = Scales { granularity, scales: Vec::new(), zero_points: Vec::new() };
        let shape = self.scale_grid(&mut scales)?;
        match &mut scales.granularity {
            Granularity::Tensor if shape.is_empty() => {}
            Granularity::Axis(_) if shape.len() == 1 => {}
            Granularity::Blocks { grid, .. } if !shape.is_empty() => *grid = shape,
            _ => {
                return Err(Error::new("a type has one scale, or an axis and `{scales}`").at(start));
            }
        }
        Ok(scales)
    }

    fn block_size(&mut self) -> Result<(usize, i64)> {
        let axis = self.cursor.integer()?;
        self.cursor.expect(":")?;
        Ok((axis, self.cursor.integer()?))
    }

    /// Adds `scale:zero_point`, or nested lists of them, and returns their shape.
    fn scale_grid(&mut self, scales: &mut Scales) -> Result<Vec<i64>> {
        let start = self.cursor.at;
        if self.cursor.eat("{") {
            let rows =
                self.nested(|parser| parser.list("}", |parser| parser.scale_grid(scales)))?;
            return match rows.first() {
                Some(first) if rows.iter().all(|row| row == first) => {
                    Ok([&[rows.len() as i64], first.as_slice()].concat())
                }
                _ => Err(Error::new("these scales do not form a rectangle").at(start)),
            };
        }
        let scale = self.cursor.float()?;
        if !(scale > 0.0 && scale.is_finite()) {
            return Err(Error::new("a scale must be positive").at(start));
        }
        scales.scales.push(scale);
        scales.zero_points.push(if self.cursor.eat(":") { self.cursor.integer()? } else { 0 });
        Ok(Vec::new())
    }
}
