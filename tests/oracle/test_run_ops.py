"""Each op alone against LiteRT, and with its operands and options broken."""

import copy
import json
import subprocess

import numpy as np
import pytest
from run_cases import CASES
from run_models import add_op, empty_model, values_of
from run_support import (
    distance,
    invoke,
    judge,
    ours,
    pack,
    results_of,
    tolerance,
)
from support import ROOT

FORMS = [
    pytest.param(case, form, id=f"{case.op}-{number}-{form}")
    for number, case in enumerate(CASES)
    for form in ["", *case.forms.split()]
]


def expected_of(model, inputs):
    """Two runs, so that the second shows the state that the first left."""
    runner = judge(model)
    return [invoke(runner, inputs, results_of(model)) for _ in range(2)]


@pytest.mark.parametrize(("case", "form"), FORMS)
def test_op_agrees_with_litert(case, form, tmp_path):
    model = empty_model()
    results = list(expected_of(model, add_op(model, case))[1].values())
    model = empty_model()
    inputs = add_op(model, case, form, results)
    got = ours(tmp_path, model, [inputs] * 2, "--stateful")
    for sample, expected in enumerate(expected_of(model, inputs)):
        for index, values in expected.items():
            most = tolerance(case.op, model.subgraphs[0].tensors[index], values)
            assert distance(got[index][sample], values) <= most


EXTREMES = [0, 1, -1, 2, 3, -7, 64, 2**31 - 1, -(2**31)]


def broken(case, rng):
    """With one or two faults, and with every operand a constant."""
    case = copy.deepcopy(case)
    case.operands = [values_of(operand) for operand in case.operands]
    for _ in range(rng.integers(1, 3)):
        at, fault = rng.integers(len(case.operands)), rng.integers(8)
        values = case.operands[at]
        if fault < 2 and case.options and case.options[1]:
            name = rng.choice(list(case.options[1]))
            if type(case.options[1][name]) is int:
                is_byte = name in ("padding", "mode") or name.endswith(("Function", "Type"))
                case.options[1][name] = int(rng.choice(EXTREMES[: 7 if is_byte else 9]))
        elif values is None or fault == 2:
            case.operands[at] = np.ones(3, "f4") if values is None else None
        elif fault == 3:
            case.operands[at] = np.nan_to_num(values.real).astype(rng.choice(["i4", "f4", "c8"]))
        elif fault < 6 and values.dtype == "i4" and values.size:
            values = case.operands[at] = values.copy()
            values.flat[rng.integers(values.size)] = rng.choice(EXTREMES)
        else:
            shape = list(values.shape)
            start = rng.integers(len(shape) + 1)
            shape[start : start + rng.integers(2)] = rng.integers(4, size=rng.integers(2))
            case.operands[at] = np.resize(values, shape)
    return case


@pytest.mark.parametrize("seed", range(4))
def test_a_broken_op_is_named_and_the_others_run(seed, tmp_path):
    rng, model, path = np.random.default_rng(seed), empty_model(), tmp_path / "broken.tflite"
    for case in CASES * 3:
        add_op(model, broken(case, rng))
    whole = next(case for case in CASES if case.op == "TANH")
    add_op(model, whole)
    model.subgraphs[0].outputs = model.subgraphs[0].outputs[-1:]
    path.write_bytes(pack(model))
    command = [ROOT / "target/debug/litelens", "run", path, "--samples", "random:1", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 1, done.stderr[-1500:]
    report = json.loads(done.stdout)
    errors = [found["message"] for found in report["diagnostics"] if found["severity"] == "error"]
    assert len(errors) > len(CASES)
    assert [error for error in errors if not error.startswith("op ")] == []
    assert [output["shape"] for output in report["outputs"]] == [[10, 37]]
