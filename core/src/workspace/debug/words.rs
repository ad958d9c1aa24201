//! Fixes and figures, as people and shells read them.

use super::Effect;
use crate::accuracy::{Fix, Precision, Remedy, Score};
use crate::format::{counted, scaled};
use crate::panel::Block;
use crate::samples::short;
use crate::workspace::words::{brief, decibels, quoted};

pub fn quality(db: Option<f64>) -> String {
    db.map_or("–".into(), |db| decibels(Some(db)))
}

pub fn fix_arguments(fixes: &[Fix]) -> Vec<String> {
    fixes.iter().map(|fix| format!("--{}={}", fix.key(), fix.line())).collect()
}

/// For a shell.
pub fn fix_flags(fixes: &[Fix]) -> String {
    fix_arguments(fixes).iter().map(|flag| quoted(flag)).collect::<Vec<_>>().join(" ")
}

pub fn describe_fixes(fixes: &[Fix]) -> String {
    let mut phrases = Vec::new();
    for run in
        fixes.chunk_by(|a, b| a.key() == b.key() && matches!(a, Fix::Keep(..) | Fix::Rescale(..)))
    {
        let name = brief(run[0].tensor());
        let subject = match run {
            [_] => format!("`{name}`"),
            [_, other] => format!("`{name}` and `{}`", brief(other.tensor())),
            _ => format!("`{name}` and {} more", run.len() - 1),
        };
        phrases.push(match &run[0] {
            Fix::Equalize(_, channels) => match channels[..] {
                [(channel, _)] => format!("equalize channel {channel} of {subject}"),
                _ => format!("equalize {} channels of {subject}", channels.len()),
            },
            Fix::Rescale(_, power) => {
                format!("hold {subject} {} times smaller", short(2f32.powi(*power)))
            }
            Fix::Clip(_, (min, max)) => {
                format!("give {subject} the range {} to {}", short(*min), short(*max))
            }
            Fix::Keep(_, Precision::Int16) => format!("keep {subject} in int16"),
            Fix::Keep(_, Precision::Float) => format!("keep {subject} in float"),
        });
    }
    if phrases.is_empty() { "change nothing".into() } else { phrases.join(", ") }
}

pub fn button(remedy: &Remedy) -> String {
    match (&remedy.fixes[..], remedy.ops_changed()) {
        ([Fix::Equalize(..)], _) => "Fix: equalize".into(),
        ([Fix::Clip(..)], _) => "Fix: change the range".into(),
        (_, 0) => "Fix: scale it down".into(),
        (_, count) => format!("Fix: keep {} float", counted(count as u64, "op")),
    }
}

fn top1(score: &Score) -> Option<(String, u32)> {
    match score.right {
        Some((right, _)) => Some(("Top-1".into(), right)),
        None => (score.classified > 0).then(|| ("Same top-1".into(), score.agreeing)),
    }
}

/// The figures of a model, each after the earlier one's if that is given.
pub fn figures(before: Option<&Effect>, now: &Effect) -> Vec<Block> {
    let rows = |effect: &Effect| {
        let top1 = top1(&effect.score)
            .map(|(name, count)| (name, format!("{count}/{}", effect.score.classified)));
        let size = effect.bytes.map(|bytes| ("Size".to_owned(), scaled(bytes, "B")));
        [Some(("Signal to noise".to_owned(), quality(Some(effect.score.db())))), top1, size]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
    };
    let placement = |Effect { placement: (target, on, all), .. }: &Effect| {
        format!("{on} of {all} ops on {target}")
    };
    let mut facts = Vec::new();
    if let Some(before) = before {
        let rows: Vec<String> = rows(before).into_iter().map(|(_, value)| value).collect();
        facts.push(("Before", rows.join(", ")));
    }
    facts.extend(
        now.score
            .right
            .map(|(_, right)| ("Float top-1", format!("{right}/{}", now.score.classified))),
    );
    let was = before
        .filter(|before| before.placement != now.placement)
        .map(|before| format!(" (was {} of {})", before.placement.1, before.placement.2));
    facts.push(("Predicted", placement(now) + &was.unwrap_or_default()));
    vec![Block::Readings(rows(now)), Block::facts(facts)]
}
