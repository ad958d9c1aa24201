//! Planning where ops run.

#[derive(Default)]
pub struct Planning;
