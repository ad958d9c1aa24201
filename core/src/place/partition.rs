//! LiteRT's split of a graph into runs of delegated and of other nodes.

use crate::order::Order;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The nodes of each subset, in the order in which the subsets run. The first ready node decides
/// whether a subset is delegated; the subset then takes every such node that is or becomes ready.
/// Edges must go from lower to higher nodes.
pub fn subsets(is_delegated: &[bool], edges: &[(usize, usize)]) -> Vec<Vec<usize>> {
    let mut waiting = vec![0usize; is_delegated.len()];
    edges.iter().for_each(|&(_, to)| waiting[to] += 1);
    let mut edges = edges.to_vec();
    edges.order_by_key(|&(from, _)| from);
    let mut ready = [BinaryHeap::new(), BinaryHeap::new()];
    for node in (0..waiting.len()).filter(|&node| waiting[node] == 0) {
        ready[usize::from(is_delegated[node])].push(Reverse(node));
    }
    let mut subsets = Vec::new();
    while let Some(&Reverse(first)) = ready[0].peek().max(ready[1].peek()) {
        let mut subset = Vec::new();
        while let Some(Reverse(node)) = ready[usize::from(is_delegated[first])].pop() {
            subset.push(node);
            let leaving = &edges[edges.partition_point(|&(from, _)| from < node)..];
            for &(_, to) in leaving.iter().take_while(|&&(from, _)| from == node) {
                waiting[to] -= 1;
                if waiting[to] == 0 {
                    ready[usize::from(is_delegated[to])].push(Reverse(to));
                }
            }
        }
        subsets.push(subset);
    }
    subsets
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
            assert_eq!(
                super::subsets(&is_delegated, &edges),
                by_sweeping(&is_delegated, &edges),
                "seed {seed}"
            );
        }
    }
}
