//! Static quantization: integer activations, from their measured ranges.
