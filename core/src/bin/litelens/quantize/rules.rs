//! The arguments that choose a recipe.

use crate::files;
use crate::input::ending_in;
use clap::Args;
use litelens::diagnostic::{Error, Result};
use litelens::quant::{Mode, Recipe};
use std::path::PathBuf;

const PRESETS: &str = "\
fp16
dynamic-int8, dynamic-int4, dynamic-int2              integer weights and kernels
weight-only-int8, weight-only-int4, weight-only-int2  integer weights, float kernels
static-int8, static-16x8                              all integers; they need --samples
float                                                 no change

Options follow after commas, as in dynamic-int4,block32,octav:
per-channel, per-tensor, block32, block64, block128, block256; min-max, octav, rms, search;
symmetric, asymmetric; nearest, balanced";

#[derive(Args)]
pub struct Rules {
    /// fp16, dynamic-int8, weight-only-int8, weight-only-int4, static-int8 or static-16x8
    #[arg(long, value_parser = Recipe::preset, long_help = PRESETS)]
    preset: Option<Recipe>,
    /// Rules in ai-edge-quantizer's JSON
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    recipe: Option<PathBuf>,
    /// A preset for the ops whose output names match, such as 'logits=float'
    #[arg(long, value_name = "REGEX=PRESET", value_parser = parse_rule)]
    rule: Vec<(String, Mode)>,
    /// Also write the rules that were used
    #[arg(long, value_name = "FILE", value_parser = ending_in("json"))]
    save_recipe: Option<PathBuf>,
}

fn parse_rule(text: &str) -> Result<(String, Mode)> {
    let (regex, mode) = text.rsplit_once('=').ok_or_else(|| Error::new("it needs an `=`"))?;
    Recipe::default().add(regex, mode)?;
    Ok((regex.into(), mode.parse()?))
}

impl Rules {
    /// `default` stands in for a preset or a recipe.
    pub fn read(&self, default: Recipe) -> Result<Recipe> {
        let mut recipe = match &self.recipe {
            Some(path) => {
                let text = std::fs::read_to_string(path).map_err(Error::from);
                text.and_then(|text| Recipe::parse(&text)).map_err(|e| e.within(path.display()))?
            }
            None => self.preset.clone().unwrap_or(default),
        };
        self.rule.iter().for_each(|(regex, mode)| recipe.set(regex, Some(*mode)));
        Ok(recipe)
    }

    pub fn save(&self, used: &Recipe) -> Result<()> {
        let Some(path) = &self.save_recipe else { return Ok(()) };
        files::replace(path, |sink| Ok(sink.write_all(used.to_json().as_bytes())?))
    }
}
