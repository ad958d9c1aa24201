//! Changing a model.
