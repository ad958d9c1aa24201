//! The recipe that the Quantize and Accuracy panels share, and the command that repeats it.

use crate::diagnostic::Result;
use crate::panel::{Action, Block, Context, Control};
use crate::quant::Recipe;
use crate::workspace::plan::Target;
use crate::workspace::plan::keys::{PROFILE, TARGET};
use crate::workspace::quantize::{PRESET, RECIPE, RULE, chosen_recipe, with_op_rules};
use crate::workspace::words::quoted;

pub const PROFILE_FILE: &str = "profile.json";
const RECIPE_FILE: &str = "recipe.json";
/// Whether to use only forms that the target takes. Unset, it is so once a target is chosen.
pub const ON_TARGET: &str = "keep-on-target";

pub fn chosen(context: &Context, default_preset: &str) -> Result<Recipe> {
    let default = || with_op_rules(Recipe::preset(default_preset)?, &context.settings);
    chosen_recipe(&context.settings)?.map_or_else(default, Ok)
}

pub fn is_on_target(context: &Context) -> bool {
    let has_target = || [TARGET, PROFILE].iter().any(|key| context.settings.get(key).is_some());
    // TAC says nothing of the forms that a device takes.
    !Target::is_tac(&context.settings)
        && context.settings.get(ON_TARGET).map_or_else(has_target, |value| value == "true")
}

/// What the user chose for single ops: each a regex and a mode.
pub fn op_choices(context: &Context) -> impl Iterator<Item = (&str, &str)> {
    context.settings.iter().filter_map(|(key, mode)| Some((key.strip_prefix(RULE)?, mode)))
}

pub fn save(recipe: &Recipe) -> Control {
    let save =
        Action::Save { key: RECIPE.into(), name: RECIPE_FILE.into(), text: recipe.to_json() };
    Control::Button("Save the recipe".into(), save)
}

/// For a shell, and never taken for a flag.
pub fn path(name: &str) -> String {
    quoted(&if name.starts_with('-') { format!("./{name}") } else { name.into() })
}

/// The `litelens quantize` that writes the same file. `flags` are quoted already.
pub fn command(context: &Context, default_preset: &str, flags: &[String], output: &str) -> Block {
    let settings = &context.settings;
    let mut words = vec!["litelens quantize".into(), path(&context.file_name)];
    words.extend(context.member.iter().map(|name| quoted(&format!("--model={name}"))));
    if settings.get(RECIPE).is_some() {
        words.push(format!("--recipe {RECIPE_FILE}"));
    } else {
        words.push(format!("--preset {}", quoted(settings.get(PRESET).unwrap_or(default_preset))));
        let rule = |(regex, mode)| quoted(&format!("--rule={regex}={mode}"));
        words.extend(op_choices(context).map(rule));
    }
    if is_on_target(context) {
        let target = settings.get(PROFILE).map(|_| PROFILE_FILE).or(settings.get(TARGET));
        words.push(format!("--target {}", quoted(target.unwrap_or("gpu"))));
    }
    words.extend(flags.iter().filter(|flag| !flag.is_empty()).cloned());
    words.push(format!("-o {}", path(output)));
    Block::Code(words.join(" "))
}
