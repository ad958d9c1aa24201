//! The solver against brute force.

use fastrand::Rng;
use litelens::place::solve::{Choice, Net, Problem};

const EFFORT: usize = 10_000_000;

/// Each node reads up to two of the last `reach` tensors.
fn random_problem(
    random: &mut Rng,
    nodes: usize,
    reach: usize,
    [devices, forms]: [u8; 2],
) -> Problem {
    let mut problem = Problem::default();
    let net = |random: &mut Rng, from| Net {
        from,
        is_output: from.is_some() && random.u8(..4) == 0,
        form: random.u8(..forms),
        transfer: random.u64(..40),
        conversion: std::array::from_fn(|_| random.u64(..20)),
        ..Net::default()
    };
    problem.nets.push(net(random, None));
    for node in 0..nodes {
        let count = problem.nets.len();
        let mut read: Vec<usize> = (0..random.usize(..3))
            .map(|_| random.usize(count.saturating_sub(reach)..count))
            .collect();
        read.dedup();
        read.iter().for_each(|&net| problem.nets[net].readers.push(node));
        problem.waits.push(read.iter().filter_map(|&net| problem.nets[net].from));
        problem.nets.push(net(random, Some(node)));
        let mut choices = Vec::new();
        for (device, reads) in
            (0..devices).flat_map(|device| (0..forms).map(move |form| (device, form)))
        {
            let writes = if random.u8(..6) == 0 { random.u8(..forms) } else { reads };
            choices.push(Choice {
                device,
                reads,
                writes,
                cost: random.u64(..90 / (u64::from(device) + 1)),
            });
        }
        random.shuffle(&mut choices);
        choices.truncate(random.usize(1..=4).max(random.usize(1..=2)));
        problem.choices.push(choices);
    }
    problem
}

/// The objective, written again from its definition.
fn cost(problem: &Problem, picks: &[usize]) -> Option<u64> {
    let chosen: Vec<Choice> =
        problem.choices.iter().zip(picks).map(|(all, &pick)| all[pick]).collect();
    let mut total: u64 = chosen.iter().map(|choice| choice.cost).sum();
    for net in &problem.nets {
        let start =
            net.from.map_or((0, net.form), |node| (chosen[node].device, chosen[node].writes));
        let mut ends: Vec<(u8, u8)> =
            net.readers.iter().map(|&node| (chosen[node].device, chosen[node].reads)).collect();
        ends.extend(net.is_output.then_some((0, net.form)));
        for other in 0..4 {
            let conversion = net.conversion[other as usize].max(net.conversion[start.1 as usize]);
            total +=
                u64::from(other != start.0 && ends.iter().any(|end| end.0 == other)) * net.transfer;
            total +=
                u64::from(other != start.1 && ends.iter().any(|end| end.1 == other)) * conversion;
        }
    }
    let (mut done, mut is_delegated, mut partitions) =
        (vec![false; picks.len()], chosen[0].device > 0, 0);
    while done.contains(&false) {
        for node in 0..picks.len() {
            let is_ready = problem.waits.of(node).iter().all(|&before| done[before]);
            done[node] |= is_ready && (chosen[node].device > 0) == is_delegated;
        }
        (partitions, is_delegated) = (partitions + usize::from(is_delegated), !is_delegated);
    }
    (partitions <= problem.cap.unwrap_or(usize::MAX))
        .then_some(total + partitions as u64 * problem.partition_price)
}

fn brute_force(problem: &Problem) -> Option<u64> {
    let plans: usize = problem.choices.iter().map(Vec::len).product();
    let picks = |mut plan: usize| -> Vec<usize> {
        let digit = |all: &Vec<Choice>| (plan % all.len(), plan /= all.len()).0;
        problem.choices.iter().map(digit).collect()
    };
    (0..plans).filter_map(|plan| cost(problem, &picks(plan))).min()
}

fn small_problem(seed: u64) -> Problem {
    let mut random = Rng::with_seed(seed);
    let (nodes, reach, kinds) =
        (random.usize(1..=9), random.usize(1..6), [random.u8(2..=3), random.u8(1..=3)]);
    let mut problem = random_problem(&mut random, nodes, reach, kinds);
    problem.cap = [None, None, Some(1), Some(2)][random.usize(..4)];
    problem.partition_price = random.u64(..2) * random.u64(..50);
    problem
}

#[test]
fn equals_brute_force_and_proves_it() {
    let mut unmeetable = 0;
    for seed in 0..6000 {
        let problem = small_problem(seed);
        let (solution, best) = (problem.solve(Vec::new(), EFFORT), brute_force(&problem));
        let found =
            solution.map(|found| (cost(&problem, &found.picks), found.cost, found.lower_bound));
        assert_eq!(found, best.map(|best| (Some(best), best, best)), "seed {seed}");
        unmeetable += usize::from(best.is_none());
    }
    assert!((1..1500).contains(&unmeetable));
}

#[test]
fn with_little_effort_the_bound_still_holds() {
    let mut unproved = 0;
    for seed in 0..3000 {
        let problem = small_problem(seed);
        let Some(found) = problem.solve(Vec::new(), seed as usize % 60) else { continue };
        let best = brute_force(&problem).unwrap();
        assert!(found.lower_bound <= best && best <= found.cost, "seed {seed}");
        assert_eq!(cost(&problem, &found.picks), Some(found.cost));
        unproved += usize::from(found.lower_bound < found.cost);
    }
    assert!(unproved > 100);
}

#[test]
fn two_choices_are_solved_exactly_however_wide_the_graph() {
    for seed in 0..10 {
        let problem = random_problem(&mut Rng::with_seed(seed), 2000, 2000, [2, 1]);
        let found = problem.solve(Vec::new(), 0).unwrap();
        assert_eq!(
            (cost(&problem, &found.picks), found.lower_bound),
            (Some(found.cost), found.cost)
        );
    }
}

#[test]
fn a_long_narrow_graph_is_solved_exactly_under_a_cap() {
    for seed in 0..10 {
        let mut problem = random_problem(&mut Rng::with_seed(seed), 400, 2, [2, 1]);
        problem
            .choices
            .iter_mut()
            .for_each(|all| all.push(Choice { device: 0, reads: 0, writes: 0, cost: 90 }));
        (problem.cap, problem.partition_price) = (Some(1 + seed as usize % 3), 30);
        let found = problem.solve(Vec::new(), EFFORT).unwrap();
        assert_eq!(
            (cost(&problem, &found.picks), found.lower_bound),
            (Some(found.cost), found.cost)
        );
    }
}
