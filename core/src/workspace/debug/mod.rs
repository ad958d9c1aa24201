//! Finding and fixing a loss of accuracy.
