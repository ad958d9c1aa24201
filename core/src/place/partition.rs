//! LiteRT's split of a graph into runs of delegated and of other nodes.

use super::graph::Waits;
use super::profile::{Keep, Partitioning};
use crate::order::Order;

/// Each node's run. Runs alternate between the two kinds, starting with the first node's, and each
/// takes every node of its kind that is or becomes ready.
pub fn runs(is_delegated: &[bool], waits: &Waits) -> Vec<usize> {
    let mut runs: Vec<usize> = Vec::with_capacity(is_delegated.len());
    for (node, &kind) in is_delegated.iter().enumerate() {
        let earliest = waits.of(node).iter().map(|&before| runs[before]).max().unwrap_or(0);
        runs.push(next_run(earliest, kind != is_delegated[0]));
    }
    runs
}

/// The first run from `earliest` on that is odd, or even.
pub fn next_run(earliest: usize, is_odd: bool) -> usize {
    earliest + usize::from((earliest % 2 == 1) != is_odd)
}

/// The number of runs of delegated nodes.
pub fn count(is_delegated: &[bool], waits: &Waits) -> usize {
    let last = runs(is_delegated, waits).into_iter().max();
    last.map_or(0, |last| (last + 1 + usize::from(is_delegated[0])) / 2)
}

/// The runs of supported nodes, and those that the runtime delegates.
pub struct Split {
    /// By node.
    pub runs: Vec<usize>,
    /// By run: its number of nodes if they are supported, and otherwise 0.
    pub sizes: Vec<usize>,
    /// The delegated runs, the most wanted first.
    pub kept: Vec<usize>,
    /// By node.
    pub is_delegated: Vec<bool>,
}

impl Split {
    pub fn new(is_supported: &[bool], waits: &Waits, policy: &Partitioning) -> Self {
        let runs = runs(is_supported, waits);
        let mut sizes = vec![0; runs.iter().max().map_or(0, |last| last + 1)];
        for (&run, &is_supported) in runs.iter().zip(is_supported) {
            sizes[run] += usize::from(is_supported);
        }
        let mut kept: Vec<usize> =
            (0..sizes.len()).filter(|&run| sizes[run] >= policy.min_ops.max(1)).collect();
        if policy.keep == Keep::Largest && policy.max.is_some_and(|max| max < kept.len()) {
            kept.order_by_key(|&run| std::cmp::Reverse(sizes[run]));
        }
        kept.truncate(policy.max.unwrap_or(usize::MAX));
        let mut is_kept = vec![false; sizes.len()];
        kept.iter().for_each(|&run| is_kept[run] = true);
        let is_delegated = runs.iter().map(|&run| is_kept[run]).collect();
        Self { runs, sizes, kept, is_delegated }
    }

    /// For each supported node, a node of the other kind that parts its run from the most wanted
    /// one: the next that it waits for, or the first that waits for its run.
    pub fn barriers(&self, waits: &Waits) -> Vec<Option<usize>> {
        let mut behind = Vec::with_capacity(self.runs.len());
        let mut ahead = vec![None; self.sizes.len()];
        for (node, &run) in self.runs.iter().enumerate() {
            let mut barrier = None;
            for &before in waits.of(node) {
                if self.runs[before] + 1 == run {
                    barrier = barrier.or(Some(before));
                    ahead[run - 1].get_or_insert(node);
                } else if self.runs[before] == run {
                    barrier = barrier.or(behind[before]);
                }
            }
            behind.push(barrier);
        }
        let wanted = self.kept.first().copied().unwrap_or(0);
        let pick = |(&run, behind): (&usize, Option<usize>)| match run < wanted {
            true => ahead[run].or(behind),
            false => behind.or(ahead[run]),
        };
        self.runs.iter().zip(behind).map(pick).collect()
    }
}

#[cfg(test)]
mod tests {
    /// The runtime's own method, which is quadratic: sweep the nodes until none can join.
    fn by_sweeping(is_delegated: &[bool], edges: &[(usize, usize)]) -> Vec<Vec<usize>> {
        let mut done = vec![false; is_delegated.len()];
        let mut subsets = Vec::new();
        while done.contains(&false) {
            let mut subset: Vec<usize> = Vec::new();
            for node in (0..done.len()).cycle().take(done.len() * done.len()) {
                let is_ready =
                    !done[node] && edges.iter().all(|&(from, to)| to != node || done[from]);
                if is_ready
                    && subset.first().is_none_or(|&first| is_delegated[first] == is_delegated[node])
                {
                    done[node] = true;
                    subset.push(node);
                }
            }
            subsets.push(subset);
        }
        subsets
    }

    #[test]
    fn equals_the_runtimes_sweep_on_random_graphs() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let is_delegated: Vec<bool> =
                (0..random.usize(2..14)).map(|_| random.u8(..3) > 0).collect();
            let edge = |_| {
                let to = random.usize(1..is_delegated.len());
                (random.usize(..to), to)
            };
            let edges: Vec<_> = (0..seed % 20).map(edge).collect();
            let mut waits = super::Waits::default();
            for node in 0..is_delegated.len() {
                waits.push(edges.iter().filter(|edge| edge.1 == node).map(|edge| edge.0));
            }
            let runs = super::runs(&is_delegated, &waits);
            for (run, nodes) in by_sweeping(&is_delegated, &edges).into_iter().enumerate() {
                assert!(nodes.iter().all(|&node| runs[node] == run), "seed {seed}");
            }
        }
    }
}
