//! Inputs for a model, from arrays and images.
