//! Runs a program on many samples, over all threads.

use super::{Program, Session};
use crate::diagnostic::Result;
use rayon::prelude::*;
use std::sync::Mutex;

/// The results of this many samples a thread are in memory at once.
const SAMPLES_AHEAD: usize = 8;

impl Program {
    /// Calls `work` for each of `count` samples with a fresh session, and `gather` with the results
    /// in order on this thread. If `is_stateful`, one session takes all the samples in turn.
    pub fn each_sample<T: Send>(
        &self,
        count: usize,
        is_stateful: bool,
        work: impl Fn(&mut Session, usize) -> Result<T> + Sync,
        mut gather: impl FnMut(usize, T) -> Result<()>,
    ) -> Result<()> {
        let threads = rayon::current_num_threads();
        if is_stateful || threads == 1 || count == 1 {
            let mut session = self.session();
            return (0..count).try_for_each(|index| {
                gather(index, work(&mut session, index)?)?;
                if !is_stateful {
                    session.reset();
                }
                Ok(())
            });
        }
        let idle = Mutex::new(Vec::new());
        let idle = || idle.lock().expect("no thread panics while it holds the lock");
        let run = |index| {
            let mut session = idle().pop().unwrap_or_else(|| self.session());
            let result = work(&mut session, index);
            session.reset();
            idle().push(session);
            result
        };
        for first in (0..count).step_by(SAMPLES_AHEAD * threads) {
            let indices = first..count.min(first + SAMPLES_AHEAD * threads);
            let results = indices.clone().into_par_iter().with_max_len(1).map(run);
            let results: Vec<T> = results.collect::<Result<_>>()?;
            indices.zip(results).try_for_each(|(index, result)| gather(index, result))?;
        }
        Ok(())
    }
}
