//! Picks one option of each item, for the least error within a number of bytes.

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub bytes: u64,
    pub error: f64,
}

fn total(items: &[Vec<Cost>], picks: &[usize], among: &[usize]) -> Cost {
    let costs = || among.iter().map(|&item| items[item][picks[item]]);
    Cost {
        bytes: costs().map(|cost| cost.bytes).sum(),
        error: costs().map(|cost| cost.error).sum(),
    }
}

/// Sorts by size, and keeps only what has less error than everything smaller.
fn frontier<T>(options: &mut Vec<T>, cost: impl Fn(&T) -> Cost) {
    options.sort_by(|a, b| {
        cost(a).bytes.cmp(&cost(b).bytes).then(cost(a).error.total_cmp(&cost(b).error))
    });
    let mut least = f64::INFINITY;
    options.retain(|option| {
        cost(option).error < least && {
            least = cost(option).error;
            true
        }
    });
}

/// Each item needs an option with a finite error. The smallest are picked if nothing fits.
pub fn pick(items: &[Vec<Cost>], budget: u64) -> Vec<usize> {
    let mut picks = greedy(items, budget);
    refine(items, &mut picks, budget);
    picks
}

/// Starts from the smallest options, and takes the upgrades that gain most per byte.
fn greedy(items: &[Vec<Cost>], budget: u64) -> Vec<usize> {
    let (mut picks, mut upgrades) = (Vec::new(), Vec::new());
    for (item, costs) in items.iter().enumerate() {
        let mut options: Vec<usize> = (0..costs.len()).collect();
        frontier(&mut options, |&option| costs[option]);
        picks.push(options[0]);
        let mut rest = &options[..];
        while let [from, larger @ ..] = rest {
            let rate = |to: usize| {
                (costs[*from].error - costs[to].error)
                    / (costs[to].bytes - costs[*from].bytes) as f64
            };
            let rates = larger.iter().enumerate().map(|(skipped, &to)| (rate(to), skipped));
            let Some((rate, skipped)) = rates.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            upgrades.push((rate, item, *from, larger[skipped]));
            rest = &larger[skipped..];
        }
    }
    upgrades.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut spent: u64 = items.iter().zip(&picks).map(|(costs, &pick)| costs[pick].bytes).sum();
    for (_, item, from, to) in upgrades {
        let more = items[item][to].bytes - items[item][from].bytes;
        if picks[item] == from && spent + more <= budget {
            (picks[item], spent) = (to, spent + more);
        }
    }
    picks
}

/// Greed wastes room where an item is large, so the largest ones are solved again together, by
/// keeping every combination that no other beats.
fn refine(items: &[Vec<Cost>], picks: &mut [usize], budget: u64) {
    const MOST_ITEMS: usize = 64;
    const MOST_STATES: usize = 4096;
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_key(|&item| std::cmp::Reverse(items[item].iter().map(|cost| cost.bytes).max()));
    let (core, others) = order.split_at(MOST_ITEMS.min(order.len()));
    let room = budget.saturating_sub(total(items, picks, others).bytes);
    // Each state with the state before it, and the option that leads from that one.
    let mut layers = vec![vec![(Cost::default(), 0, 0)]];
    for &item in core {
        let mut states = Vec::new();
        for (before, &(so_far, ..)) in layers[layers.len() - 1].iter().enumerate() {
            for (option, cost) in items[item].iter().enumerate() {
                let (bytes, error) = (so_far.bytes + cost.bytes, so_far.error + cost.error);
                states.extend((bytes <= room).then_some((Cost { bytes, error }, before, option)));
            }
        }
        frontier(&mut states, |state| state.0);
        let stride = states.len().div_ceil(MOST_STATES).max(1);
        layers.push(states.into_iter().step_by(stride).collect());
    }
    let last = &layers[core.len()];
    if last.last().is_some_and(|best| best.0.error < total(items, picks, core).error) {
        let mut state = last.len() - 1;
        for (layer, &item) in layers[1..].iter().zip(core).rev() {
            (_, state, picks[item]) = layer[state];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equals_trying_every_combination() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut item = || {
                let size = random.u64(1..1000);
                let option = |bits: i32| Cost {
                    bytes: size * bits as u64,
                    error: random.f64() * 0.25f64.powi(bits),
                };
                [2, 4, 8, 16].map(option).to_vec()
            };
            let (items, all) = ([(); 5].map(|()| item()), [0, 1, 2, 3, 4]);
            let smallest = total(&items, &[0; 5], &all).bytes;
            let budget = random.u64(smallest..8 * smallest);
            let every =
                (0..1024).map(|code| total(&items, &all.map(|item| code >> (2 * item) & 3), &all));
            let least =
                every.filter(|cost| cost.bytes <= budget).map(|cost| cost.error).reduce(f64::min);
            let found = total(&items, &pick(&items, budget), &all);
            assert!(
                found.bytes <= budget && found.error <= least.unwrap() * (1.0 + 1e-12),
                "{seed}"
            );
        }
    }
}
