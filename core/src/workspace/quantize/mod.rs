//! Quantizing an open model.

use crate::diagnostic::Result;
use crate::panel::Settings;
use crate::quant::Recipe;

/// The page's settings: a recipe's JSON, which wins, and a preset's name.
pub const RECIPE: &str = "recipe";
pub const PRESET: &str = "preset";

/// None if the user has chosen neither a recipe nor a preset.
pub fn chosen_recipe(settings: &Settings) -> Result<Option<Recipe>> {
    let preset = || settings.get(PRESET).map(Recipe::preset);
    settings.get(RECIPE).map(Recipe::parse).or_else(preset).transpose()
}
