//! A layered layout in O(n log n), with no dummy node per rank of a long edge.
//!
//! The graph is cut into tracks: chains of nodes, and lanes that carry one value past several
//! ranks. A track is one straight column. The longest goes in the middle and the others stack
//! outwards, shorter ones first, so that nested branches do not cross. Edges bend only in the gaps
//! between ranks, so none passes through a node.

use super::contour::Contour;
use super::ranks::{self, Adjacency, Ranks};
use super::route::{self, Piece};
use crate::order::Order;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Default)]
pub struct Item {
    /// How far it reaches to each side of the line that its edges use.
    pub left: i32,
    pub right: i32,
    pub height: i32,
    pub pin: Pin,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Pin {
    #[default]
    None,
    Top,
    Bottom,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// Edges of one node that have the same value share a lane.
    pub value: u32,
    /// Where the edge must leave and arrive, from the item's line.
    pub exit: i32,
    pub entry: Option<i32>,
    pub is_back: bool,
}

#[derive(Default)]
pub struct Layout {
    /// Per item: the x of its line, and its top. The main chain's line is at 0.
    pub places: Vec<[i32; 2]>,
    pub pieces: Vec<Piece>,
    pub left: i32,
    pub right: i32,
    pub height: i32,
}

const GAP: i32 = 24;
/// How far a lane reaches to each side. It is negative, so that lanes lie closer than `GAP`.
const LANE: i32 = -3;

#[derive(Default)]
struct Track {
    /// Ranks that it takes, with its reach to the left and to the right.
    parts: Vec<(RangeInclusive<usize>, [i32; 2])>,
    /// The side that its edges lead to, where a port decides that.
    wanted_side: Option<usize>,
    side: Option<usize>,
    x: i32,
}

pub struct Tracks {
    tracks: Vec<Track>,
    of_item: Vec<usize>,
    /// By edge: the track that carries it past the ranks between its ends.
    pub of_edge: Vec<Option<usize>>,
}

pub fn layout(items: &[Item], edges: &mut [Edge]) -> Layout {
    let leaving = Adjacency::new(
        items.len(),
        edges.iter().enumerate().map(|(index, edge)| (edge.from, index)),
    );
    let ranks = ranks::rank(items, edges, &leaving);
    let (mut tracks, next_in_chain) = Tracks::chains(items, edges, &leaving, &ranks);
    for (node, &next) in next_in_chain.iter().enumerate() {
        tracks.add_lanes(node, next, edges, &leaving, &ranks.of);
    }
    tracks.choose_sides(items, edges);
    let [left, right] = tracks.place(edges, ranks.count);
    Layout { left, right, ..route::route(items, edges, &ranks, &tracks) }
}

impl Tracks {
    pub fn x_of_item(&self, item: usize) -> i32 {
        self.x(self.of_item[item])
    }

    pub fn x(&self, track: usize) -> i32 {
        self.tracks[track].x
    }

    /// Longest paths first. Also returns the edge by which each node's chain goes on.
    fn chains(
        items: &[Item],
        edges: &[Edge],
        leaving: &Adjacency,
        ranks: &Ranks,
    ) -> (Self, Vec<Option<usize>>) {
        let mut tracks = Self {
            tracks: Vec::new(),
            of_item: vec![usize::MAX; items.len()],
            of_edge: vec![None; edges.len()],
        };
        let mut next_in_chain = vec![None; items.len()];
        let mut starts: Vec<usize> = (0..items.len()).collect();
        starts.order_by_key(|&node| std::cmp::Reverse(ranks.depth_below[node]));
        for start in starts {
            let (mut next, mut track) = (
                Some(start).filter(|&start| tracks.of_item[start] == usize::MAX),
                Track::default(),
            );
            while let Some(node) = next {
                tracks.of_item[node] = tracks.tracks.len();
                track
                    .parts
                    .push((ranks.of[node]..=ranks.of[node], [items[node].left, items[node].right]));
                let free = leaving.of(node).filter(|&edge| {
                    !edges[edge].is_back && tracks.of_item[edges[edge].to] == usize::MAX
                });
                next_in_chain[node] =
                    free.rev().max_by_key(|&edge| ranks.depth_below[edges[edge].to]);
                next = next_in_chain[node].map(|edge| edges[edge].to);
            }
            tracks.tracks.extend(Some(track).filter(|track| !track.parts.is_empty()));
        }
        (tracks, next_in_chain)
    }

    /// Finds a column for each of a node's edges that skips a rank or goes back up.
    fn add_lanes(
        &mut self,
        node: usize,
        next: Option<usize>,
        edges: &[Edge],
        leaving: &Adjacency,
        ranks: &[usize],
    ) {
        let rank = ranks[node];
        let mut long: Vec<usize> = leaving
            .of(node)
            .filter(|&edge| edges[edge].is_back || ranks[edges[edge].to] > rank + 1)
            .collect();
        // Below a node, its own column is free as far as the next node of its chain.
        let own = next.or(long.iter().copied().find(|&edge| !edges[edge].is_back));
        let own = own
            .map(|edge| (edges[edge].value, next.map_or(usize::MAX, |next| ranks[edges[next].to])));
        let lane = |edge: usize| {
            let Edge { value, to, is_back, .. } = edges[edge];
            let is_own =
                !is_back && own.is_some_and(|(own, last)| own == value && ranks[to] <= last);
            (is_own, value, if is_back { edge } else { usize::MAX })
        };
        long.order_by_key(|&edge| lane(edge));
        for sharing in long.chunk_by(|&a, &b| lane(a) == lane(b)) {
            let farthest = sharing.iter().map(|&edge| ranks[edges[edge].to]).max().unwrap_or(rank);
            let span = if edges[sharing[0]].is_back {
                farthest.min(rank)..=farthest.max(rank)
            } else {
                rank + 1..=farthest - 1
            };
            let track = if lane(sharing[0]).0 { self.of_item[node] } else { self.tracks.len() };
            if track == self.tracks.len() {
                self.tracks.push(Track::default());
            }
            self.tracks[track].parts.push((span, [LANE; 2]));
            sharing.iter().for_each(|&edge| self.of_edge[edge] = Some(track));
        }
    }

    /// Ports go to the right in every frame, so that an edge through several never changes sides.
    fn choose_sides(&mut self, items: &[Item], edges: &[Edge]) {
        for (edge, lane) in edges.iter().zip(&self.of_edge) {
            let ends = [(edge.to, edge.exit), (edge.from, edge.entry.unwrap_or(0))];
            for (other_end, port) in ends.into_iter().filter(|&(_, port)| port != 0) {
                self.tracks[lane.unwrap_or(self.of_item[other_end])].wanted_side =
                    Some(usize::from(port > 0));
            }
        }
        for (_, &track) in items.iter().zip(&self.of_item).filter(|(item, _)| item.pin != Pin::None)
        {
            self.tracks[track].wanted_side.get_or_insert(1);
        }
    }

    /// Gives each track its x, and returns how far they reach to the left and to the right.
    fn place(&mut self, edges: &[Edge], rank_count: usize) -> [i32; 2] {
        let joints = edges.iter().zip(&self.of_edge).flat_map(|(edge, lane)| {
            let (from, to) = (self.of_item[edge.from], self.of_item[edge.to]);
            let lane = lane.unwrap_or(from);
            [(from, lane), (lane, from), (lane, to), (to, lane)]
        });
        let neighbors = Adjacency::new(self.tracks.len(), joints.filter(|(a, b)| a != b));
        let lengths: Vec<usize> = self
            .tracks
            .iter()
            .map(|track| track.parts.iter().map(|(ranks, _)| ranks.end() - ranks.start() + 1).sum())
            .collect();
        // Side 0 is the left. Both contours measure outwards, so the left one holds -x.
        let mut contours = [Contour::new(rank_count), Contour::new(rank_count)];
        let mut is_claimed = vec![false; self.tracks.len()];
        for root in 0..self.tracks.len() {
            if std::mem::replace(&mut is_claimed[root], true) {
                continue;
            }
            // Each entry: a track, its side if it must keep to one, and its parent's x.
            let mut pending: Vec<(usize, Option<usize>, Option<i32>)> = vec![(root, None, None)];
            while let Some((index, side, parent_x)) = pending.pop() {
                let placed_neighbor =
                    || neighbors.of(index).find_map(|next| self.tracks[next].side);
                let side = side.or(self.tracks[index].wanted_side).or_else(placed_neighbor);
                let side = self.tracks[index].place(&mut contours, side, parent_x);
                self.tracks[index].side = side;
                let mut children: Vec<usize> = neighbors
                    .of(index)
                    .filter(|&next| !std::mem::replace(&mut is_claimed[next], true))
                    .collect();
                children.order_by_key(|&child| {
                    std::cmp::Reverse((
                        self.tracks[child].wanted_side.is_some(),
                        lengths[child],
                        child,
                    ))
                });
                pending.extend(
                    children.into_iter().map(|child| (child, side, Some(self.tracks[index].x))),
                );
            }
        }
        contours.map(|contour| contour.reach(&(0..=rank_count.max(1) - 1)).max(0))
    }
}

impl Track {
    /// Returns the side that it went to, or None if it found its ranks empty.
    fn place(
        &mut self,
        contours: &mut [Contour; 2],
        side: Option<usize>,
        parent_x: Option<i32>,
    ) -> Option<usize> {
        let outwards = |side: usize, x: i32| if side == 0 { -x } else { x };
        let clear_of = |side: usize| {
            let needed = self
                .parts
                .iter()
                .map(|(ranks, reach)| contours[side].reach(ranks) + GAP + reach[1 - side]);
            needed.max().unwrap_or(0).max(outwards(side, parent_x.unwrap_or(0)))
        };
        let is_alone =
            || self.parts.iter().all(|(ranks, _)| contours[1].reach(ranks) == Contour::FREE);
        let side = match (side, parent_x) {
            (_, None) if is_alone() => None,
            (None, Some(_)) if clear_of(0) < clear_of(1) => Some(0),
            _ => side.or(Some(1)),
        };
        self.x = side.map_or(0, |side| outwards(side, clear_of(side)));
        for (ranks, reach) in &self.parts {
            (0..2).for_each(|side| {
                contours[side].extend(ranks, outwards(side, self.x) + reach[side].max(0))
            });
        }
        side
    }
}
