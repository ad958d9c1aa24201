//! The arguments that choose samples.
