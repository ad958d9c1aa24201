//! Spreads samples over workers and threads.

use crate::diagnostic::Result;
use crate::panel::Progress;
use crate::samples::Samples;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Which of how many workers this is.
pub type Part = (usize, usize);
pub const WHOLE: Part = (0, 1);
/// Layers are compared and ranked on at most so many samples.
pub const RANKING_SAMPLES: usize = 32;

/// A worker's share. Samples that pass state on all go to the first.
pub fn share(samples: &Samples, (part, parts): Part) -> Vec<usize> {
    let owner = |index: usize| if samples.is_stateful { 0 } else { index % parts };
    (0..samples.len()).filter(|&index| owner(index) == part).collect()
}

/// Spread evenly, since files are often sorted by class.
pub fn ranking_samples(samples: &Samples) -> Vec<usize> {
    let count = samples.len().min(RANKING_SAMPLES);
    let span = if samples.is_stateful { count } else { samples.len() };
    (0..count).map(|index| (index as u64 * span as u64 / count as u64) as usize).collect()
}

/// Calls `step` for each index, with one state per thread, and returns the states.
pub fn each_sample<S: Send>(
    samples: &Samples,
    indices: &[usize],
    progress: Progress,
    start: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, usize) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let threads =
        if samples.is_stateful { 1 } else { rayon::current_num_threads().min(indices.len()) };
    let next = AtomicUsize::new(0);
    let work = |progress: Progress| {
        let mut state = start();
        while let Some(&index) = indices.get(next.fetch_add(1, Relaxed)) {
            if let Err(error) = step(&mut state, index) {
                next.store(indices.len(), Relaxed);
                return Err(error.within(format_args!("sample {index}")));
            }
            progress(next.load(Relaxed).min(indices.len()) as f32 / indices.len() as f32);
        }
        Ok(state)
    };
    let mut others: Vec<Option<Result<S>>> = (1..threads).map(|_| None).collect();
    // This thread works too, as only it can report progress.
    let own = rayon::in_place_scope(|scope| {
        for result in &mut others {
            scope.spawn(|_| *result = Some(work(&mut |_| {})));
        }
        work(progress)
    });
    [own].into_iter().chain(others.into_iter().flatten()).collect()
}
