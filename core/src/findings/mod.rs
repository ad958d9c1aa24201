//! What is wrong or wasteful in a model, seen without running it.
