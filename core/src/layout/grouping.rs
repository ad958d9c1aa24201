//! Gathers an outline's ops into groups by name scope or by device.

use super::outline::{Outline, UnitKind};
use super::scene::NONE;
use crate::ir::{Name, OpId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grouping {
    /// Only regions.
    None,
    Scope,
    Partition,
}

const DEEPEST_GROUP: usize = 12;

struct Grouper<'o, 'a> {
    outline: &'o mut Outline,
    /// By unit: the last of its entries in `sources`.
    last_sources: Vec<u32>,
    /// Each a sibling that a unit reads from, and that unit's entry before.
    sources: Vec<(u32, u32)>,
    /// By unit: the part of its path that no group has used yet.
    paths: Vec<&'a str>,
    /// By unit: the parent that it was last sorted under, and its cluster there.
    clusters: Vec<(u32, usize)>,
}

impl Outline {
    /// `path` gives the groups that an op belongs to, outermost first, between slashes.
    pub fn group<'a>(&mut self, path: &dyn Fn(OpId) -> &'a str) {
        let (mut last_sources, mut sources) = (vec![NONE; self.units.len()], Vec::new());
        let mut ends = Default::default();
        for link in &self.links {
            if self.paths_apart([link.from, link.to], &mut ends) {
                let [from, to] = [0, 1].map(|end| ends[end][ends[end].len() - 1]);
                sources.push((from, last_sources[to as usize]));
                last_sources[to as usize] = sources.len() as u32 - 1;
            }
        }
        let paths = self
            .units
            .iter()
            .map(|unit| if let UnitKind::Op(op) = unit.kind { path(op) } else { "" })
            .collect();
        let count = self.units.len();
        let mut grouper = Grouper {
            outline: self,
            last_sources,
            sources,
            paths,
            clusters: vec![(u32::MAX, 0); count],
        };
        (0..count as u32).for_each(|parent| grouper.group(parent, 0));
    }
}

impl Grouper<'_, '_> {
    fn group(&mut self, parent: u32, depth: usize) {
        if depth == DEEPEST_GROUP || self.outline.units[parent as usize].children.len() < 2 {
            return;
        }
        let children = std::mem::take(&mut self.outline.units[parent as usize].children);
        for (scope, members) in self.cluster(parent, children) {
            if let [only] = *members {
                self.outline.units[parent as usize].children.push(only);
                continue;
            }
            let label = self.take_common_path(&members, scope);
            let group = self.outline.add(UnitKind::Group(label), parent);
            members.iter().for_each(|&member| self.outline.units[member as usize].parent = group);
            self.outline.units[group as usize].children = members;
            self.group(group, depth + 1);
        }
    }

    /// A unit joins the last cluster of its scope unless it reads from a later cluster. So edges
    /// only run from earlier clusters to later ones, and groups never form a cycle.
    fn cluster(&mut self, parent: u32, children: Vec<u32>) -> Vec<(usize, Vec<u32>)> {
        let mut clusters: Vec<(usize, Vec<u32>)> = Vec::new();
        let mut last_of_scope = FxHashMap::default();
        for child in children {
            let scope = first_scope(self.paths[child as usize]);
            let entry = |at: u32| self.sources.get(at as usize);
            let sources = std::iter::successors(entry(self.last_sources[child as usize]), |last| {
                entry(last.1)
            });
            let sources = sources.map(|&(source, _)| self.clusters[source as usize]);
            let latest_source =
                sources.filter(|&(under, _)| under == parent).map(|(_, cluster)| cluster).max();
            let joined = last_of_scope
                .get(scope)
                .copied()
                .filter(|&cluster| !scope.is_empty() && Some(cluster) >= latest_source);
            let cluster = joined.unwrap_or_else(|| {
                clusters.push((scope.len(), Vec::new()));
                last_of_scope.insert(scope, clusters.len() - 1);
                clusters.len() - 1
            });
            clusters[cluster].1.push(child);
            self.clusters[child as usize] = (parent, cluster);
        }
        clusters
    }

    /// Takes off the members' paths all the scopes that they share, which are `len` bytes or more.
    fn take_common_path(&mut self, members: &[u32], mut len: usize) -> Name {
        let first = self.paths[members[0] as usize];
        while let Some(rest) = first.get(len + 1..).filter(|rest| !rest.is_empty()) {
            let next = first_scope(rest);
            let is_shared = |&member: &u32| {
                self.paths[member as usize].get(len + 1..).map(first_scope) == Some(next)
            };
            if next.is_empty() || !members.iter().all(is_shared) {
                break;
            }
            len += 1 + next.len();
        }
        for &member in members {
            let path = &mut self.paths[member as usize];
            *path = path.get(len + 1..).unwrap_or_default();
        }
        first[..len].into()
    }
}

fn first_scope(path: &str) -> &str {
    &path[..path.bytes().position(|byte| byte == b'/').unwrap_or(path.len())]
}
