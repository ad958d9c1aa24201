//! Running the model on samples.
