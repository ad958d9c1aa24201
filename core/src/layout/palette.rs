//! Colours. The hues are Okabe and Ito's, which colour-blind readers can tell apart.

use super::scene::{Legend, NONE, Node};
use crate::ops::PrecisionClass;
use crate::place::{HOST, UNPLACED};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Color(pub u32);

impl Color {
    pub fn rgb(self) -> [u8; 3] {
        let [_, red, green, blue] = self.0.to_be_bytes();
        [red, green, blue]
    }

    /// `share` of this colour, and the rest `base`.
    pub fn over(self, base: Color, share: f32) -> Color {
        let mix = |channel: usize| {
            (f32::from(self.rgb()[channel]) * share
                + f32::from(base.rgb()[channel]) * (1.0 - share))
                .round() as u8
        };
        Color(u32::from_be_bytes([0, mix(0), mix(1), mix(2)]))
    }
}

impl std::fmt::Display for Color {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "#{:06x}", self.0)
    }
}

/// What a node's fill shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Coloring {
    #[default]
    Device,
    Precision,
    Heat,
    Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Theme {
    Light,
    Dark,
}

const BLUE: Color = Color(0x2b8fd6);
const ORANGE: Color = Color(0xe69f00);
const GREEN: Color = Color(0x009e73);
const PINK: Color = Color(0xcc79a7);
const VERMILION: Color = Color(0xd55e00);
const SKY: Color = Color(0x56b4e9);
const YELLOW: Color = Color(0xc9bb1e);
const VIOLET: Color = Color(0x8b6fd8);
const GREY: Color = Color(0x8a93a0);

impl Theme {
    fn pick(self, light: u32, dark: u32) -> Color {
        Color(if self == Self::Light { light } else { dark })
    }

    pub fn background(self) -> Color {
        self.pick(0xf7f8fa, 0x14171c)
    }

    pub fn paper(self) -> Color {
        self.pick(0xffffff, 0x1c2027)
    }

    pub fn ink(self) -> Color {
        self.pick(0x1a1f27, 0xe9ecf1)
    }

    pub fn muted(self) -> Color {
        self.pick(0x525b69, 0xb1b9c6)
    }

    pub fn wire(self) -> Color {
        self.pick(0x939ba8, 0x687282)
    }

    pub fn accent(self) -> Color {
        self.pick(0x1d5fd1, 0x86b6ff)
    }

    pub fn alert(self) -> Color {
        self.pick(0xc2340f, 0xff8561)
    }

    pub fn conversion(self) -> Color {
        VIOLET
    }

    /// A node's fill, given its hue.
    pub fn tint(self, hue: Color) -> Color {
        hue.over(self.paper(), if self == Self::Light { 0.24 } else { 0.3 })
    }
}

impl Legend {
    /// The usual devices keep their hue in every model. A second TPU or GPU gets another.
    pub fn device_colors(&self) -> Vec<Color> {
        let mut spare = [GREEN, PINK, VIOLET, SKY, VERMILION, YELLOW].into_iter().cycle();
        let mut usual = vec![(HOST, ORANGE), ("GPU", BLUE), (UNPLACED, GREY)];
        let color = |(name, _): &(String, u32)| match usual
            .iter()
            .position(|(kind, _)| name.split(':').next() == Some(kind))
        {
            Some(index) => usual.swap_remove(index).1,
            None => spare.next().unwrap_or(GREY),
        };
        self.devices.iter().map(color).collect()
    }

    pub fn precision_color(&self, precision: u32) -> Color {
        match self.precisions.get(precision as usize).map(|entry| entry.1) {
            Some(PrecisionClass::Float) => BLUE,
            Some(PrecisionClass::Reduced) => YELLOW,
            Some(PrecisionClass::Hybrid) => PINK,
            Some(PrecisionClass::Quantized) => GREEN,
            Some(PrecisionClass::Quantized16) => VERMILION,
            Some(PrecisionClass::Conversion) => VIOLET,
            Some(PrecisionClass::Other) | None => GREY,
        }
    }
}

impl Coloring {
    pub const CHANGES: [(u32, &str, Color); 3] =
        [(Node::ADDED, "added", GREEN), (Node::CHANGED, "changed", ORANGE), (NONE, "same", GREY)];
    /// The hue of the least and of the greatest number.
    pub const HEAT: [Color; 2] = [Color(0xf3e3a1), Color(0xd0310a)];

    /// `devices` is the legend's [`Legend::device_colors`].
    pub fn hue(self, legend: &Legend, devices: &[Color], node: &Node) -> Color {
        match (self, &legend.heat) {
            (Self::Device, _) => devices.get(node.device as usize).copied().unwrap_or(GREY),
            (Self::Precision, _) => legend.precision_color(node.precision),
            (Self::Heat, Some((_, [least, most]))) if !node.heat.is_nan() => {
                let share = (node.heat - least) / (most - least).max(f32::MIN_POSITIVE);
                Self::HEAT[1].over(Self::HEAT[0], share.min(1.0))
            }
            (Self::Heat, _) => GREY,
            (Self::Change, _) => Self::CHANGES
                .iter()
                .find(|(flag, ..)| node.is(*flag) && *flag != NONE)
                .map_or(GREY, |row| row.2),
        }
    }
}
