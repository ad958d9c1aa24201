//! Quantizing the model.
