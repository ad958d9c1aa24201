//! The page and its workers. Each binary links only the part that it exports.

pub mod protocol;
pub mod side;
pub mod ui;
mod widgets;
pub mod worker;
