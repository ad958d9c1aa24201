//! A function to positions, and positions to the shapes that the canvas and the SVG writer draw.
//!
//! [`Outline`] nests a function's ops in groups. [`arrange`] lays out each open group by itself,
//! which gives a [`Scene`]. [`paint`] turns the visible part of a scene into [`Shape`]s.

mod arrange;
mod card;
mod contour;
mod grouping;
mod layered;
mod legend;
mod outline;
mod paint;
mod palette;
mod ranks;
mod route;
mod scene;
mod shape;
mod sheet;
mod svg;

pub use arrange::{Arrangement, OpFacts, arrange};
pub use grouping::Grouping;
pub use legend::{Entry, Section};
pub use outline::{Outline, Unit, UnitKind};
pub use paint::{Camera, Emphasis, Style, paint, paint_overview};
pub use palette::{Color, Coloring, Theme};
pub use scene::*;
pub use shape::{Align, Font, Shape, Stroke};
pub use sheet::Sheet;
pub use svg::write_svg;
