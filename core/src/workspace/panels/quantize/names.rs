//! Short names for weights. Real names are long paths, most of whose parts tell nothing.

use crate::ir::ValueId;
use crate::workspace::Workspace;
use crate::workspace::words::brief;
use rustc_hash::{FxHashMap, FxHashSet};

/// The parts that half of a model's weights or more have in their names.
pub struct Names(FxHashSet<String>);

fn first_path(workspace: &Workspace, value: ValueId) -> String {
    brief(&workspace.shown_name(value)).into()
}

/// With the middle cut out if it has more than `most` characters.
pub fn shortened(workspace: &Workspace, value: ValueId, most: usize) -> String {
    cut(&first_path(workspace, value), most)
}

fn cut(name: &str, most: usize) -> String {
    let (count, head) = (name.chars().count(), 2 * most / 3);
    match count <= most {
        true => name.into(),
        false => name
            .chars()
            .take(head)
            .chain(['…'])
            .chain(name.chars().skip(count + head + 1 - most))
            .collect(),
    }
}

impl Names {
    pub fn new(workspace: &Workspace, weights: impl Iterator<Item = ValueId>) -> Self {
        let paths: Vec<String> = weights.map(|value| first_path(workspace, value)).collect();
        let mut counts = FxHashMap::<&str, usize>::default();
        paths
            .iter()
            .flat_map(|path| path.split('/'))
            .for_each(|part| *counts.entry(part).or_default() += 1);
        let common = counts.into_iter().filter(|&(_, count)| count > 1 && 2 * count >= paths.len());
        Self(common.map(|(part, _)| part.into()).collect())
    }

    /// For a table's narrow column.
    pub fn brief(&self, workspace: &Workspace, value: ValueId) -> String {
        const MOST: usize = 14;
        let path = first_path(workspace, value);
        let telling: Vec<&str> = path.split('/').filter(|&part| !self.0.contains(part)).collect();
        match path.len() <= MOST || telling.is_empty() {
            true => cut(&path, MOST),
            false => cut(&telling.join("/"), MOST),
        }
    }
}
