//! Dynamic programming over the nodes in order. A state holds only what later nodes can see: the
//! copies of each live tensor, and the run of each node that is still waited for. A narrow graph
//! has few states and is solved exactly. Otherwise the cheapest go on, and the rest give the bound.

use super::{Choice, Copies, Picks, Problem};
use crate::place::partition::next_run;
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};

/// Without a cap, a node this many runs behind the last is taken to hold nothing back. That can
/// only lower a cost, so the bound stays true.
const FORGOTTEN: u32 = 12;
const WIDEST_BEAM: usize = 50_000;

/// The first word of a state is the last run, with host runs even. Without a cap it is only that
/// run's parity. The others are slots, and 0 where they are free.
const LAST: usize = 0;

/// What a node reads and writes in a state.
#[derive(Default)]
struct Step {
    /// Inputs that it is the first to read, and its own results: each net and its slot.
    inputs: Vec<(usize, usize)>,
    results: Vec<(usize, Option<usize>)>,
    reads: Vec<(usize, usize)>,
    /// The slots of the runs that it waits for, and of its own. They count back from the last run.
    waits: Vec<usize>,
    run: Option<usize>,
    freed: Vec<usize>,
    /// Those that no other choice beats in every plan.
    picks: Vec<usize>,
}

#[derive(Default)]
struct Slots {
    /// By slot after `LAST`: it holds a run, not a tensor.
    is_run: Vec<bool>,
    free: [Vec<usize>; 2],
}

impl Slots {
    fn take(&mut self, is_run: bool) -> usize {
        self.free[usize::from(is_run)].pop().unwrap_or_else(|| {
            self.is_run.push(is_run);
            self.is_run.len()
        })
    }
}

fn steps(problem: &Problem) -> (Vec<Step>, Slots) {
    let count = problem.choices.len();
    let mut steps: Vec<Step> = (0..count).map(|_| Step::default()).collect();
    let mut conversions = vec![0; count];
    for (index, net) in problem.nets.iter().enumerate() {
        let dearest = net.conversion.into_iter().max().unwrap_or(0);
        if net.transfer == 0 && dearest == 0 {
            continue;
        }
        net.readers.iter().for_each(|&node| steps[node].reads.push((index, 0)));
        net.readers.iter().for_each(|&node| conversions[node] += dearest);
        if let Some(node) = net.from {
            steps[node].results.push((index, None));
            conversions[node] += dearest * (net.readers.len() + 1).min(super::FORMS) as u64;
        }
    }
    // The first node decides which kind of run comes first, so a node that waits for none waits for it.
    let waits = |node: usize| match problem.waits.of(node) {
        _ if node == 0 || !problem.counts_partitions() => &[],
        [] => &[0][..],
        nodes => nodes,
    };
    let mut last_waiter = vec![0; count];
    (0..count).for_each(|node| waits(node).iter().for_each(|&before| last_waiter[before] = node));
    let (mut slots, mut of_net, mut of_node) =
        (Slots::default(), FxHashMap::default(), vec![0; count]);
    for (node, step) in steps.iter_mut().enumerate() {
        for (net, slot) in &mut step.reads {
            *slot = *of_net.entry(*net).or_insert_with(|| {
                let slot = slots.take(false);
                step.inputs.push((*net, slot));
                slot
            });
            step.freed.extend((problem.nets[*net].readers.last() == Some(&node)).then_some(*slot));
        }
        step.waits = waits(node).iter().map(|&before| of_node[before]).collect();
        let done = waits(node).iter().filter(|&&before| last_waiter[before] == node);
        step.freed.extend(done.map(|&before| of_node[before]));
        step.freed.sort_unstable();
        step.freed.dedup();
        step.freed
            .iter()
            .for_each(|&slot| slots.free[usize::from(slots.is_run[slot - 1])].push(slot));
        for (net, slot) in
            step.results.iter_mut().filter(|(net, _)| !problem.nets[*net].readers.is_empty())
        {
            *slot = Some(*of_net.entry(*net).or_insert(slots.take(false)));
        }
        step.run = (last_waiter[node] > 0).then(|| slots.take(true));
        of_node[node] = step.run.unwrap_or(0);
        let choices = &problem.choices[node];
        let beats = |a: &Choice, b: &Choice| {
            let is_alike = (a.reads, a.writes) == (b.reads, b.writes);
            a.device == b.device && a.cost + if is_alike { 0 } else { conversions[node] } < b.cost
        };
        let is_useful = |&pick: &usize| !choices.iter().any(|other| beats(other, &choices[pick]));
        step.picks = (0..choices.len()).filter(is_useful).collect();
    }
    (steps, slots)
}

fn pack(copies: Copies) -> u32 {
    u32::from_le_bytes([copies.form, copies.devices, copies.forms, 0])
}

struct Sweep<'p> {
    problem: &'p Problem,
    run_slots: Vec<usize>,
}

impl Sweep<'_> {
    /// Changes the state, and returns what that costs. None if it passes the cap.
    fn advance(&self, state: &mut [u32], step: &Step, choice: Choice) -> Option<u64> {
        let (problem, mut cost) = (self.problem, choice.cost);
        for &(net, slot) in &step.inputs {
            state[slot] = pack(problem.nets[net].make(0, problem.nets[net].form).0);
        }
        for &(net, slot) in &step.reads {
            let [form, devices, forms, _] = state[slot].to_le_bytes();
            let mut copies = Copies { form, devices, forms };
            cost += problem.nets[net].read(&mut copies, choice.device, choice.reads);
            state[slot] = pack(copies);
        }
        // A run's slot holds 1 more than how far it is behind the last.
        let behind = step.waits.iter().map(|&slot| state[slot] - 1).min().unwrap_or(0);
        step.freed.iter().for_each(|&slot| state[slot] = 0);
        for &(net, slot) in &step.results {
            let (copies, paid) = problem.nets[net].make(choice.device, choice.writes);
            cost += paid;
            slot.into_iter().for_each(|slot| state[slot] = pack(copies));
        }
        if !problem.counts_partitions() {
            return Some(cost);
        }
        let most_behind = if problem.cap.is_some() { u32::MAX } else { FORGOTTEN };
        let parity = (state[LAST] + behind) as usize % 2;
        let moves_on = behind < most_behind && next_run(parity, choice.device > 0) > parity;
        if moves_on && behind == 0 {
            state[LAST] = if problem.cap.is_some() { state[LAST] + 1 } else { state[LAST] ^ 1 };
            cost += u64::from(choice.device > 0) * problem.partition_price;
            for &slot in &self.run_slots {
                state[slot] += u32::from((1..=most_behind).contains(&state[slot]));
            }
        }
        step.run
            .into_iter()
            .for_each(|slot| state[slot] = 1 + behind.saturating_sub(moves_on.into()));
        problem.cap.is_none_or(|cap| state[LAST].div_ceil(2) as usize <= cap).then_some(cost)
    }
}

/// A state's cost so far, and the state and pick that it came from.
#[derive(Clone, Copy)]
struct Reached {
    cost: u64,
    from: u32,
    pick: u32,
}

/// A lower bound, and the best plan found if it may cost less than `known`.
pub fn search(problem: &Problem, known: u64, effort: usize) -> (u64, Option<Picks>) {
    let (steps, slots) = steps(problem);
    let width = slots.is_run.len() + 1;
    let sweep =
        Sweep { problem, run_slots: (1..width).filter(|slot| slots.is_run[slot - 1]).collect() };
    let least = |choices: &Vec<Choice>| choices.iter().map(|choice| choice.cost).min().unwrap_or(0);
    let mut rest: u64 = problem.choices.iter().map(least).sum();
    let per_state = |step: &Step| step.picks.len() * (1 + width / 16);
    let (mut left, mut planned) = (effort, steps.iter().map(per_state).sum::<usize>());
    if planned > effort {
        return (0, None);
    }
    let (mut states, mut layer) = (vec![0u32; width], vec![Reached { cost: 0, from: 0, pick: 0 }]);
    let (mut trail, mut bound) = (Vec::with_capacity(steps.len()), known);
    let (mut next_states, mut by_hash) = (Vec::new(), FxHashMap::<u64, usize>::default());
    for (step, choices) in steps.iter().zip(&problem.choices) {
        rest -= least(choices);
        let mut next: Vec<Reached> = Vec::with_capacity(2 * layer.len());
        next_states.clear();
        by_hash.clear();
        for (from, (state, before)) in (0..).zip(states.chunks_exact(width).zip(&layer)) {
            for &pick in &step.picks {
                let start = next_states.len();
                next_states.extend_from_slice(state);
                let (seen, state) = next_states.split_at_mut(start);
                let cost = sweep.advance(state, step, choices[pick]).map(|cost| before.cost + cost);
                if let Some(cost) = cost.filter(|cost| cost + rest < known) {
                    let reached = Reached { cost, from, pick: pick as u32 };
                    let mut hasher = FxHasher::default();
                    state.hash(&mut hasher);
                    let index = *by_hash.entry(hasher.finish()).or_insert(next.len());
                    if seen.get(index * width..(index + 1) * width) != Some(state) {
                        next.push(reached);
                        continue;
                    } else if cost < next[index].cost {
                        next[index] = reached;
                    }
                }
                next_states.truncate(start);
            }
        }
        left = left.saturating_sub(layer.len() * per_state(step));
        planned -= per_state(step);
        // The widest places are few, so they may take more than an even share of what is left.
        let beam = (2 * left / planned.max(1)).clamp(2, WIDEST_BEAM);
        if next.len() > beam {
            let (kept, dropped) = narrow(&next, |index| next_states[index * width + LAST], beam);
            bound = bound.min(dropped + rest);
            states.clear();
            kept.iter()
                .for_each(|index| states.extend_from_slice(&next_states[index * width..][..width]));
            layer = kept.into_iter().map(|index| next[index]).collect();
        } else {
            std::mem::swap(&mut states, &mut next_states);
            layer = next;
        }
        trail.push(layer.iter().map(|reached| (reached.from, reached.pick)).collect::<Vec<_>>());
    }
    let Some(mut index) = (0..layer.len()).min_by_key(|&index| layer[index].cost) else {
        return (bound, None);
    };
    bound = bound.min(layer[index].cost);
    let mut picks = vec![0; steps.len()];
    for (pick, layer) in picks.iter_mut().zip(trail).rev() {
        (index, *pick) = (layer[index].0 as usize, layer[index].1 as usize);
    }
    (bound, Some(picks))
}

/// The states to keep, and the least cost of the others. A state that has used fewer partitions
/// is dearer now and may be cheaper later, so each count keeps its own cheapest.
fn narrow(states: &[Reached], last_run: impl Fn(usize) -> u32, beam: usize) -> (Vec<usize>, u64) {
    let mut order: Vec<_> =
        (0..states.len()).map(|index| (last_run(index), states[index].cost, index)).collect();
    order.sort_unstable();
    let groups = order.chunk_by(|a, b| a.0 == b.0);
    let ranked = groups.flat_map(|group| group.iter().enumerate());
    let mut ranked: Vec<_> = ranked.map(|(rank, &(_, cost, index))| (rank, cost, index)).collect();
    ranked.select_nth_unstable(beam);
    let dropped = ranked.drain(beam..).map(|(_, cost, _)| cost).min().unwrap_or(u64::MAX);
    (ranked.into_iter().map(|(.., index)| index).collect(), dropped)
}
