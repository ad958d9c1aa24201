//! The cheapest choice for every node of a graph. Costs are whole numbers, so that equal is equal.

mod cut;
mod sweep;

pub use super::graph::Waits;
use super::partition;

/// The most devices and forms that a problem may have.
pub const DEVICES: usize = 8;
pub const FORMS: usize = 4;

/// One way to run a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    /// 0 is the host.
    pub device: u8,
    /// The form, such as float or quantized, in which it reads and writes its tensors.
    pub reads: u8,
    pub writes: u8,
    pub cost: u64,
}

/// A tensor. It pays once for each other device and each other form that it is read in.
#[derive(Clone, Debug, Default)]
pub struct Net {
    /// None for an input.
    pub from: Option<usize>,
    /// In ascending order, and after `from`.
    pub readers: Vec<usize>,
    pub is_output: bool,
    /// An input starts, and an output ends, on the host and in this form.
    pub form: u8,
    pub transfer: u64,
    /// By form. Converting costs the dearer of the two.
    pub conversion: [u64; FORMS],
}

#[derive(Clone, Default)]
pub struct Problem {
    /// By node: at least one.
    pub choices: Vec<Vec<Choice>>,
    pub nets: Vec<Net>,
    pub waits: Waits,
    /// Of each partition off the host, counted as the runtime does.
    pub partition_price: u64,
    pub cap: Option<usize>,
}

/// By node, an index into its choices.
pub type Picks = Vec<usize>;

#[derive(Clone, Debug)]
pub struct Solution {
    pub picks: Picks,
    pub cost: u64,
    /// No plan costs less. It equals `cost` where that is proved optimal.
    pub lower_bound: u64,
}

/// Where a tensor is made and in what form, and where and how it is to be had by now.
#[derive(Clone, Copy)]
struct Copies {
    form: u8,
    devices: u8,
    forms: u8,
}

impl Net {
    pub fn cost(&self, chosen: impl Fn(usize) -> Choice) -> u64 {
        let start =
            self.from.map(&chosen).map_or((0, self.form), |from| (from.device, from.writes));
        let (mut copies, paid) = self.make(start.0, start.1);
        let readers = self.readers.iter().map(|&node| chosen(node));
        readers
            .map(|to| self.read(&mut copies, to.device, to.reads))
            .fold(paid, u64::saturating_add)
    }

    /// The tensor as it is made, and what it pays to be an output.
    fn make(&self, device: u8, form: u8) -> (Copies, u64) {
        let mut copies = Copies { form, devices: 1 << device, forms: 1 << form };
        let paid = if self.is_output { self.read(&mut copies, 0, self.form) } else { 0 };
        (copies, paid)
    }

    fn read(&self, copies: &mut Copies, device: u8, form: u8) -> u64 {
        let [from, to] = [copies.form, form].map(|form| self.conversion[usize::from(form)]);
        let paid = (u64::from(copies.devices & 1 << device == 0) * self.transfer)
            .saturating_add(u64::from(copies.forms & 1 << form == 0) * from.max(to));
        copies.devices |= 1 << device;
        copies.forms |= 1 << form;
        paid
    }
}

impl Problem {
    /// Limits each cost so that no sum overflows.
    pub fn clamp(&mut self) {
        let terms = 2 * self.choices.len() + (DEVICES + FORMS) * self.nets.len() + 1;
        let most = (u64::MAX >> 3) / terms as u64;
        let costs = self.choices.iter_mut().flatten().map(|choice| &mut choice.cost);
        let moves = self
            .nets
            .iter_mut()
            .flat_map(|net| net.conversion.iter_mut().chain([&mut net.transfer]));
        costs
            .chain(moves)
            .chain([&mut self.partition_price])
            .for_each(|cost| *cost = most.min(*cost));
    }

    fn counts_partitions(&self) -> bool {
        self.cap.is_some() || self.partition_price > 0
    }

    fn is_delegated(&self, picks: &[usize]) -> Vec<bool> {
        self.choices.iter().zip(picks).map(|(choices, &pick)| choices[pick].device > 0).collect()
    }

    /// None if it has more partitions than the cap.
    pub fn cost(&self, picks: &[usize]) -> Option<u64> {
        let partitions = partition::count(&self.is_delegated(picks), &self.waits);
        let chosen = |node: usize| self.choices[node][picks[node]];
        let moves = self.nets.iter().map(|net| net.cost(chosen));
        let own = (0..picks.len()).map(|node| chosen(node).cost);
        let cost = own.chain(moves).sum::<u64>() + partitions as u64 * self.partition_price;
        self.cap.is_none_or(|cap| partitions <= cap).then_some(cost)
    }

    /// A node's cheapest choice on the host, or off it.
    fn cheapest(&self, node: usize, is_delegated: bool) -> Option<usize> {
        let choices = &self.choices[node];
        let on_side = (0..choices.len()).filter(|&pick| (choices[pick].device > 0) == is_delegated);
        on_side.min_by_key(|&pick| choices[pick].cost)
    }

    /// Each node's cheapest choice on the side that it is given, if it has one there.
    fn picks_for(&self, is_delegated: impl Fn(usize) -> bool) -> Picks {
        let pick = |node| {
            let side = is_delegated(node);
            self.cheapest(node, side).or_else(|| self.cheapest(node, !side)).unwrap_or(0)
        };
        (0..self.choices.len()).map(pick).collect()
    }

    /// Moves to the host the partitions that save the least, until the rest pay and fit the cap.
    fn trim(&self, picks: &[usize]) -> Picks {
        let is_delegated = self.is_delegated(picks);
        let runs = partition::runs(&is_delegated, &self.waits);
        let mut savings = vec![0i128; runs.iter().max().map_or(0, |last| last + 1)];
        for node in (0..picks.len()).filter(|&node| is_delegated[node]) {
            let cost = |pick: usize| i128::from(self.choices[node][pick].cost);
            let on_host = self.cheapest(node, false).map_or(u64::MAX.into(), cost);
            savings[runs[node]] += on_host - cost(picks[node]);
        }
        let mut best: Vec<usize> = (0..savings.len()).collect();
        best.sort_by_key(|&run| -savings[run]);
        best.iter().skip(self.cap.unwrap_or(usize::MAX)).for_each(|&run| savings[run] = 0);
        self.picks_for(|node| savings[runs[node]] > self.partition_price.into())
    }

    /// The best plan found, which is no worse than any of `seeds`. None if none meets the cap.
    /// `effort` is about the number of steps that the search may take.
    pub fn solve(&self, seeds: Vec<Picks>, effort: usize) -> Option<Solution> {
        let (bound, picks) = cut::relax(self);
        let plans = seeds.into_iter().chain([self.picks_for(|_| false), self.trim(&picks), picks]);
        let priced = |picks: Picks| Some((self.cost(&picks)?, picks));
        let mut best = plans.filter_map(priced).min_by_key(|(cost, _)| *cost);
        let known = best.as_ref().map_or(u64::MAX, |(cost, _)| *cost);
        let mut lower_bound = bound;
        if bound < known {
            let (bound, picks) = sweep::search(self, known, effort);
            lower_bound = lower_bound.max(bound);
            best = picks.and_then(priced).filter(|(cost, _)| *cost < known).or(best);
        }
        best.map(|(cost, picks)| Solution { picks, cost, lower_bound: lower_bound.min(cost) })
    }
}
