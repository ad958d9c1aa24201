//! Calibration, error per layer, fixes and the search for a mixed-precision recipe.
