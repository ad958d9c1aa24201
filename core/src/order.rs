//! Sorting with one copy of the algorithm. The standard library's sorts add several kilobytes
//! for each item type and key, and the page has a size budget.

use std::cmp::Ordering;

pub trait Order<T> {
    /// Stable.
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let swaps = swaps_to_sort(self.len(), &|a, b| compare(&self[a], &self[b]));
        swaps.into_iter().enumerate().for_each(|(at, from)| self.swap(at, from));
    }
}

/// For each position in turn, the one to swap it with.
fn swaps_to_sort(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    if (1..len).all(|at| compare(at - 1, at).is_le()) {
        return Vec::new();
    }
    let mut sources: Vec<usize> = (0..len).collect();
    sources.sort_by(|&a, &b| compare(a, b));
    // An item at an earlier position has been swapped away, to where that position's came from.
    for at in 0..len {
        while sources[at] < at {
            sources[at] = sources[sources[at]];
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::Order;

    #[test]
    fn equals_the_standard_stable_sort() {
        for seed in 0..500 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut ours: Vec<(u8, u64)> = (0..seed % 70).map(|at| (random.u8(..9), at)).collect();
            let mut expected = ours.clone();
            ours.order_by_key(|item| item.0);
            expected.sort_by_key(|item| item.0);
            assert_eq!(ours, expected);
        }
    }
}
