//! How far out each rank is taken, on one side of the main chain.

use std::ops::RangeInclusive;

/// A segment tree, so that a long edge costs no more than a short one.
pub struct Contour {
    /// Per tree node: the most that holds for all of its ranks, and for any of them.
    all: Vec<i32>,
    any: Vec<i32>,
    leaves: usize,
}

impl Contour {
    pub const FREE: i32 = i32::MIN / 2;

    pub fn new(ranks: usize) -> Self {
        let leaves = ranks.next_power_of_two();
        Self { all: vec![Self::FREE; 2 * leaves], any: vec![Self::FREE; 2 * leaves], leaves }
    }

    /// Visits the tree nodes that make up the range (true), and those above its two ends (false).
    fn visit(leaves: usize, ranks: &RangeInclusive<usize>, mut visit: impl FnMut(usize, bool)) {
        let (first, last) = (leaves + ranks.start(), leaves + ranks.end());
        let (mut low, mut high) = (first, last + 1);
        while low < high {
            if low % 2 == 1 {
                visit(low, true);
            }
            if high % 2 == 1 {
                visit(high - 1, true);
            }
            (low, high) = (low.div_ceil(2), high / 2);
        }
        for level in 1..=leaves.ilog2() {
            visit(first >> level, false);
            visit(last >> level, false);
        }
    }

    pub fn reach(&self, ranks: &RangeInclusive<usize>) -> i32 {
        let mut reach = Self::FREE;
        Self::visit(self.leaves, ranks, |node, is_inside| {
            reach = reach.max(if is_inside { self.any[node] } else { self.all[node] })
        });
        reach
    }

    pub fn extend(&mut self, ranks: &RangeInclusive<usize>, reach: i32) {
        Self::visit(self.leaves, ranks, |node, is_inside| {
            self.any[node] = self.any[node].max(reach);
            if is_inside {
                self.all[node] = self.all[node].max(reach);
            }
        });
    }
}
