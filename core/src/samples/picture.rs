//! Images, decoded and resized to fit an input.

use crate::diagnostic::{Error, Result};
use crate::ir::{Blob, Constant, DYNAMIC, Data, Scalar, Type};
use crate::limits;
use image::imageops::{self, FilterType};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};
use std::io::Cursor;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Resize {
    #[default]
    Stretch,
    /// Keeps the proportions, and cuts off the edges that do not fit.
    Crop,
}

/// How an input holds an image.
#[derive(Clone, Copy)]
pub struct Frame {
    /// The axis of the height. The width follows it.
    height_axis: usize,
    pub channels: usize,
    pub channels_first: bool,
}

impl Frame {
    pub fn of(shape: &[i64]) -> Option<Self> {
        let batch = usize::from(matches!(shape, [1 | DYNAMIC, _, _, _] | [1, _, _]));
        let (height_axis, channels, channels_first) = match shape[batch..] {
            [_, _, channels @ (1 | 3 | 4)] => (batch, channels, false),
            [channels @ (1 | 3 | 4), _, _] => (batch + 1, channels, true),
            [(2..), (2..)] => (batch, 1, false),
            _ => return None,
        };
        Some(Self { height_axis, channels: channels as usize, channels_first })
    }

    /// What [`Self::read`] loses of this image.
    pub fn loss(self, file: &Blob) -> Option<&'static str> {
        let is_png = image::guess_format(&file.head(8).ok()?).ok()? == ImageFormat::Png;
        let image = decode(is_png.then(|| file.to_vec())?.ok()?).ok()?;
        let color = image.color();
        if color.bytes_per_pixel() > color.channel_count() {
            return Some(
                "has 16 bits, which are scaled to 0 to 255. Save it as .npy to keep its values",
            );
        }
        let is_cut = color.has_alpha()
            && self.channels < 4
            && image.into_rgba8().pixels().any(|pixel| pixel[3] < u8::MAX);
        is_cut.then_some("is partly transparent, but only its colours are read")
    }

    /// The pixels, from 0 to 255. A dynamic height or width is the image's own.
    pub fn read(self, file: &Blob, shape: &[i64], resize: Resize) -> Result<Constant> {
        limits::UNPACKED_BYTES.check(file.len())?;
        let image = decode(file.to_vec()?)
            .map_err(|error| Error::new(format!("the image cannot be read: {error}")))?;
        let mut sizes: Vec<i64> = shape.iter().map(|&size| size.max(1)).collect();
        for (axis, own) in (self.height_axis..).zip([image.height(), image.width()]) {
            if shape[axis] == DYNAMIC {
                sizes[axis] = own.into();
            }
        }
        let ty = Type::tensor(Some(&sizes), Scalar::U8.into());
        limits::DECODED_ELEMENTS.check(ty.element_count().unwrap_or(0))?;
        let (height, width) = (sizes[self.height_axis] as u32, sizes[self.height_axis + 1] as u32);
        let image = if resize == Resize::Crop { middle(&image, width, height) } else { image };
        let resized = imageops::resize(&image.into_rgba8(), width, height, FilterType::Triangle);
        let resized = DynamicImage::ImageRgba8(resized);
        let mut pixels = match self.channels {
            1 => resized.as_bytes().as_chunks().0.iter().map(luma).collect(),
            3 => resized.into_rgb8().into_raw(),
            _ => resized.into_bytes(),
        };
        if self.channels_first {
            let plane = |channel| pixels.iter().skip(channel).step_by(self.channels);
            pixels = (0..self.channels).flat_map(plane).copied().collect();
        }
        Ok(Constant { ty, data: Data::Dense(pixels.into()) })
    }
}

/// Rec. 601's, as in PIL, OpenCV and TensorFlow.
fn luma(&[red, green, blue, _]: &[u8; 4]) -> u8 {
    (0.299 * f32::from(red) + 0.587 * f32::from(green) + 0.114 * f32::from(blue)).round() as u8
}

/// Turned as its EXIF data says, as a viewer shows it.
fn decode(bytes: Vec<u8>) -> ImageResult<DynamicImage> {
    let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// The largest centred part with the proportions of `width` by `height`.
fn middle(image: &DynamicImage, width: u32, height: u32) -> DynamicImage {
    let own = [image.width(), image.height()];
    let zoom = (own[0] as f32 / width as f32).min(own[1] as f32 / height as f32);
    let kept = |size: u32, own: u32| ((size as f32 * zoom).round() as u32).min(own).max(1);
    let (width, height) = (kept(width, own[0]), kept(height, own[1]));
    image.crop_imm(
        own[0].saturating_sub(width) / 2,
        own[1].saturating_sub(height) / 2,
        width,
        height,
    )
}
