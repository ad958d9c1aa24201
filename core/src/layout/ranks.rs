//! Gives each node of one level its row.

use super::layered::{Edge, Item, Pin};
use crate::order::Order;

/// The edges that leave or reach each node.
pub struct Adjacency {
    starts: Vec<u32>,
    items: Vec<u32>,
}

impl Adjacency {
    pub fn new(count: usize, pairs: impl Iterator<Item = (usize, usize)> + Clone) -> Self {
        let mut starts = vec![0u32; count + 2];
        pairs.clone().for_each(|(key, _)| starts[key + 2] += 1);
        (2..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        let mut items = vec![0; starts[count + 1] as usize];
        for (key, item) in pairs {
            items[starts[key + 1] as usize] = item as u32;
            starts[key + 1] += 1;
        }
        Self { starts, items }
    }

    pub fn of(
        &self,
        key: usize,
    ) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + Clone {
        self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
            .iter()
            .map(|&item| item as usize)
    }
}

pub struct Ranks {
    pub of: Vec<usize>,
    pub count: usize,
    /// By node: the number of nodes on the longest path that starts there.
    pub depth_below: Vec<usize>,
}

/// Marks the edges that close a cycle as back edges. All others then point down.
pub fn rank(items: &[Item], edges: &mut [Edge], leaving: &Adjacency) -> Ranks {
    let order = sort_and_break_cycles(items.len(), edges, leaving);
    let below = |node: usize| {
        leaving.of(node).filter(|&edge| !edges[edge].is_back).map(|edge| edges[edge].to)
    };
    let first = usize::from(items.iter().any(|item| item.pin == Pin::Top));
    let mut ranks: Vec<usize> =
        items.iter().map(|item| if item.pin == Pin::Top { 0 } else { first }).collect();
    // A node floats down to its readers if all that is above it leads only to it, as with an input
    // and its casts. So do the readers of a node with nothing above it, such as a variable's handle.
    let mut floats: Vec<bool> = items.iter().map(|item| item.pin == Pin::None).collect();
    for &node in &order {
        let passes_on =
            ranks[node] == first || below(node).all(|next| Some(next) == below(node).next());
        for next in below(node) {
            ranks[next] = ranks[next].max(ranks[node] + 1);
            floats[next] &= floats[node] && passes_on;
        }
    }
    let mut depth_below = vec![1; items.len()];
    for &node in order.iter().rev() {
        depth_below[node] += below(node).map(|next| depth_below[next]).max().unwrap_or(0);
        if let Some(first_reader) =
            below(node).map(|next| ranks[next]).min().filter(|_| floats[node])
        {
            ranks[node] = first_reader - 1;
        }
    }
    if items.iter().all(|item| item.pin == Pin::None) {
        stack_parts(&mut ranks, edges);
    }
    let body = ranks
        .iter()
        .zip(items)
        .filter(|(_, item)| item.pin != Pin::Bottom)
        .map(|(&rank, _)| rank + 1)
        .max()
        .unwrap_or(0);
    ranks
        .iter_mut()
        .zip(items)
        .filter(|(_, item)| item.pin == Pin::Bottom)
        .for_each(|(rank, _)| *rank = body);
    Ranks { count: ranks.iter().max().map_or(0, |last| last + 1), of: ranks, depth_below }
}

fn sort_and_break_cycles(count: usize, edges: &mut [Edge], leaving: &Adjacency) -> Vec<usize> {
    let (mut is_seen, mut is_open) = (vec![false; count], vec![false; count]);
    let (mut finished, mut path) = (Vec::with_capacity(count), Vec::new());
    for start in 0..count {
        let mut next = Some(start).filter(|&start| !is_seen[start]);
        loop {
            if let Some(node) = next.take() {
                (is_seen[node], is_open[node]) = (true, true);
                path.push((node, leaving.of(node)));
            }
            let Some((node, remaining)) = path.last_mut() else { break };
            match remaining.next().map(|edge| &mut edges[edge]) {
                Some(edge) if edge.is_back || is_open[edge.to] => edge.is_back = true,
                Some(edge) => next = Some(edge.to).filter(|&to| !is_seen[to]),
                None => {
                    is_open[*node] = false;
                    finished.push(*node);
                    path.pop();
                }
            }
        }
    }
    finished.reverse();
    finished
}

/// Moves disconnected parts into rows, so that many of them form a block and not one long line.
fn stack_parts(ranks: &mut [usize], edges: &[Edge]) {
    const SHORTEST_ROW: usize = 6;
    let mut parts: Vec<usize> = (0..ranks.len()).collect();
    let find = |parts: &mut [usize], mut node: usize| {
        while parts[node] != node {
            parts[node] = parts[parts[node]];
            node = parts[node];
        }
        node
    };
    for edge in edges {
        let (from, to) = (find(&mut parts, edge.from), find(&mut parts, edge.to));
        parts[from.max(to)] = from.min(to);
    }
    let parts: Vec<usize> = (0..ranks.len()).map(|node| find(&mut parts, node)).collect();
    let mut heights = vec![0; ranks.len()];
    parts
        .iter()
        .zip(&*ranks)
        .for_each(|(&part, &rank)| heights[part] = heights[part].max(rank + 1));
    let mut roots: Vec<usize> = (0..ranks.len()).filter(|&node| parts[node] == node).collect();
    roots.order_by_key(|&root| std::cmp::Reverse(heights[root]));
    let (mut offsets, mut top) = (vec![0; ranks.len()], 0);
    for row in roots.chunks((roots.len().isqrt() / 2).max(SHORTEST_ROW)) {
        row.iter().for_each(|&root| offsets[root] = top);
        top += heights[row[0]];
    }
    ranks.iter_mut().zip(parts).for_each(|(rank, part)| *rank += offsets[part]);
}
