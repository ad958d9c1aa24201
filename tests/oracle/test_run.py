import numpy as np
def random_inputs(name, runner):
    """Seeded. Plain integers are small, as they may be indices."""
    rng, inputs = np.random.default_rng(0), {}
    for tensor in runner.get_input_details():
        dtype, shape = np.dtype(tensor["dtype"]), tensor["shape"]
        if dtype.kind == "f":
            values = rng.uniform(-1, 1, shape)
        elif tensor["quantization"][0]:
            least = tensor["quantization"][1] + 1 if "rsqrt" in name else np.iinfo(dtype).min
            values = rng.integers(least, np.iinfo(dtype).max, shape, endpoint=True)
        else:
            values = rng.integers(0, 2, shape) + ("runtime_k" in name)
        inputs[tensor["index"]] = np.asarray(values).astype(dtype)
    return inputs
