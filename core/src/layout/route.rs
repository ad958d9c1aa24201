//! Turns ranks and columns into coordinates, and edges into pieces.

use super::layered::{Edge, Item, Layout, Pin, Tracks};
use super::ranks::{Adjacency, Ranks};
use super::scene::Wire;
use crate::order::Order;
use std::cmp::Ordering;

pub struct Piece {
    pub edge: usize,
    pub from: [i32; 2],
    pub to: [i32; 2],
    /// Of a [`Wire`].
    pub flags: u32,
    /// It is where its value starts.
    pub is_first: bool,
    /// Of the values that start at one point, only the first is.
    pub is_labelled: bool,
}

/// Between ranks: the least, which fits a shape's label, and the most, for a wide fan of edges.
const GAPS: (i32, i32) = (34, 160);
/// Between a frame's edge and what is in it.
const PORT_GAP: i32 = 18;
const PORT_SPACING: i32 = 14;

pub fn route(items: &[Item], edges: &[Edge], ranks: &Ranks, tracks: &Tracks) -> Layout {
    let exit = |edge: usize| tracks.x_of_item(edges[edge].from) + edges[edge].exit;
    let lane =
        |edge: usize| tracks.of_edge[edge].map_or_else(|| exit(edge), |track| tracks.x(track));
    let entries = spread_entries(items, edges, tracks, &lane);

    // The gap above each rank.
    let mut gaps = vec![GAPS.0; ranks.count + 1];
    let mut heights = vec![0; ranks.count];
    for (item, &rank) in items.iter().zip(&ranks.of) {
        heights[rank] = heights[rank].max(item.height);
        match item.pin {
            Pin::Top => gaps[1] = PORT_GAP,
            Pin::Bottom => gaps[rank] = PORT_GAP,
            Pin::None => {}
        }
    }
    for (index, edge) in edges.iter().enumerate().filter(|(_, edge)| !edge.is_back) {
        for (rank, across) in [
            (ranks.of[edge.from] + 1, lane(index) - exit(index)),
            (ranks.of[edge.to], entries[index] - lane(index)),
        ] {
            gaps[rank] = gaps[rank].max(if across == 0 {
                0
            } else {
                (GAPS.0 + across.abs() / 16).min(GAPS.1)
            });
        }
    }
    let margin = if edges.iter().any(|edge| edge.is_back) { PORT_GAP } else { 0 };
    gaps[0] = margin;
    let mut height = 0;
    let rows: Vec<(i32, i32)> = heights
        .iter()
        .zip(gaps)
        .map(|(row, gap)| {
            height += gap + row;
            (height - row, height)
        })
        .collect();

    let mut rightmost_lanes = vec![i32::MIN; items.len()];
    for (index, edge) in edges.iter().enumerate() {
        rightmost_lanes[edge.to] = rightmost_lanes[edge.to].max(lane(index));
    }
    let mut labelled = None;
    let mut pieces = Vec::with_capacity(2 * edges.len());
    let mut order: Vec<usize> = (0..edges.len()).collect();
    order.order_by_key(|&edge| {
        (edges[edge].from, edges[edge].value, tracks.of_edge[edge], ranks.of[edges[edge].to])
    });
    for bundle in
        order.chunk_by(|&a, &b| (edges[a].from, edges[a].value) == (edges[b].from, edges[b].value))
    {
        let (first, source) = (pieces.len(), edges[bundle[0]].from);
        let (top, bottom) = rows[ranks.of[source]];
        let (start, x) = (top + items[source].height, exit(bundle[0]));
        let mut add = |edge, from: [i32; 2], to: [i32; 2], flags| match pieces[first..].last_mut() {
            _ if from == to => {}
            // Straight on from the piece before.
            Some(Piece { from: before, to: end, flags: joined @ 0, .. })
                if *end == from
                    && before[0] == from[0]
                    && from[0] == to[0]
                    && bundle.len() == 1 =>
            {
                (*end, *joined) = (to, flags);
            }
            _ => pieces.push(Piece { edge, from, to, flags, is_first: false, is_labelled: false }),
        };
        add(bundle[0], [x, start], [x, bottom], 0);
        for sharing in bundle.chunk_by(|&a, &b| tracks.of_edge[a] == tracks.of_edge[b]) {
            let mut reached = [x, bottom];
            for &edge in sharing {
                let (lane, rank) = (lane(edge), ranks.of[edges[edge].to]);
                let (end, arrow) = ([entries[edge], rows[rank].0], Wire::ARROW);
                if edges[edge].is_back {
                    add(edge, reached, [lane, bottom], Wire::TURNS_UP);
                    add(edge, [lane, bottom], [lane, end[1]], 0);
                    add(edge, [lane, end[1]], end, Wire::TURNS_DOWN | arrow);
                    continue;
                }
                if tracks.of_edge[edge].is_some() {
                    let enters = [lane, reached[1].max(rows[ranks.of[source] + 1].0)];
                    add(edge, reached, enters, 0);
                    reached = [lane, rows[rank - 1].1];
                    add(edge, enters, reached, 0);
                }
                add(edge, reached, end, arrow);
            }
        }
        // The label goes to the side that other edges leave free.
        let bends = |side: Ordering| {
            pieces[first..]
                .iter()
                .any(|piece| piece.from[1] == bottom && piece.to[0].cmp(&x) == side)
        };
        let is_joined = ranks.of[edges[bundle[0]].to] == ranks.of[source] + 1
            && rightmost_lanes[edges[bundle[0]].to] > x;
        let bends_right = bends(Ordering::Greater) || (is_joined && !bends(Ordering::Less));
        let is_labelled = labelled.replace((source, x)) != Some((source, x));
        if let Some(piece) = pieces.get_mut(first) {
            (piece.is_first, piece.is_labelled) = (true, is_labelled);
            piece.flags |= if bends_right { Wire::LABEL_LEFT } else { 0 };
        }
    }
    let places =
        (0..items.len()).map(|item| [tracks.x_of_item(item), rows[ranks.of[item]].0]).collect();
    Layout { places, pieces, height: height + margin, left: 0, right: 0 }
}

/// The x at which each edge arrives. They keep the order of where they come from, and one that
/// comes straight down stays straight.
fn spread_entries(
    items: &[Item],
    edges: &[Edge],
    tracks: &Tracks,
    lane: &dyn Fn(usize) -> i32,
) -> Vec<i32> {
    let mut entries: Vec<i32> =
        edges.iter().map(|edge| tracks.x_of_item(edge.to) + edge.entry.unwrap_or(0)).collect();
    let free = edges.iter().enumerate().filter(|(_, edge)| edge.entry.is_none());
    let arriving = Adjacency::new(items.len(), free.map(|(index, edge)| (edge.to, index)));
    for (index, item) in items.iter().enumerate().filter(|(index, _)| arriving.of(*index).len() > 1)
    {
        let x = tracks.x_of_item(index);
        let mut order: Vec<usize> = arriving.of(index).collect();
        order.order_by_key(|&edge| lane(edge));
        let on_left = order.partition_point(|&edge| lane(edge) < x) as i64;
        let has_straight = order.iter().any(|&edge| lane(edge) == x);
        let room = i64::from((item.left.min(item.right) - PORT_SPACING / 2).max(0));
        let count = order.len() as i64;
        for (position, edge) in (0i64..).zip(order) {
            let step = position - on_left + i64::from(position >= on_left && !has_straight);
            entries[edge] += (step * (count * i64::from(PORT_SPACING)).min(room) / count) as i32;
        }
    }
    entries
}
