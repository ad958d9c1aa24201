"""Derive core/src/tflite/schema.txt, our table of TFLite's codes and fields, from ai-edge-litert.

The package's generated builders are run against a recorder, which gives each field's slot, type
and default. Prints the table.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

from ai_edge_litert import schema_py_generated as schema

# The generated Python has plain integers where the format has enums.
ENUM_FIELDS = {
    "fused_activation_function": "ActivationFunctionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "kernel_type": "LSTMKernelType",
    "combiner": "CombinerType",
    "mode": "MirrorPadMode",
    "algorithm": "RngAlgorithm",
    "padding": "Padding",
    "comparison_direction": "StablehloComparisonDirection",
    "compare_type": "StablehloComparisonType",
    **dict.fromkeys(
        ["quantized_bias_type", "in_data_type", "out_data_type", "output_type", "out_type"],
        "TensorType",
    ),
    **dict.fromkeys(["idx_out_type", "key_dtype", "value_dtype"], "TensorType"),
}
UNION_FIELDS = {
    "details": "QuantizationDetails",
    "array_segments": "SparseIndexVector",
    "array_indices": "SparseIndexVector",
    "builtin_options": "BuiltinOptions",
    "builtin_options_2": "BuiltinOptions2",
}


class Recorder:
    """Stands in for a flatbuffer builder and remembers the one call made on it."""

    call: tuple[str, tuple[Any, ...]]

    def __getattr__(self, method: str) -> Callable[..., None]:
        return lambda *args: setattr(self, "call", (method, args))


def snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])|(?<=Options)(?=2)", "_", name).lower()


def scalar_name(name: str) -> str:
    return re.sub(r"^(.)(?:nt|int|loat)", r"\1", name.lower())


def offset_type(table: str, field: str) -> str:
    """What a field that holds an offset points to, read from its accessor."""
    accessor = inspect.getsource(getattr(getattr(schema, table), field))
    if "Union(" in accessor:
        return UNION_FIELDS[snake_case(field)]
    if scalar := re.search(r"Get\(flatbuffers\.number_types\.(\w+)Flags", accessor):
        item = scalar_name(scalar[1])
    elif nested := re.search(r"obj = (\w+)\(\)", accessor):
        item = nested[1]
    else:
        item = "string"
    return f"[{item}]" if "Vector(" in accessor.replace(item, "") else item


def fields(table: str) -> Iterator[str]:
    for name, add in vars(schema).items():
        if not name.startswith(f"{table}Add") or not inspect.isfunction(add):
            continue
        field = name.removeprefix(f"{table}Add")
        recorder = Recorder()
        add(recorder, 0)
        method, (slot, _, default) = recorder.call
        kind = scalar_name(method.removeprefix("Prepend").removesuffix("Slot"))
        if "UOffset" in method:
            kind = offset_type(table, field)
        elif snake_case(field) in ENUM_FIELDS:
            kind += "/" + ENUM_FIELDS[snake_case(field)]
        elif snake_case(field).removesuffix("_type") in UNION_FIELDS:
            continue  # A union's tag always has the slot before it.
        yield f"{slot}:{snake_case(field)}:{kind}" + (f":{int(default)}" if default else "")


def cases(enum: str) -> Iterator[str]:
    codes = {
        code: name
        for name, code in vars(getattr(schema, enum)).items()
        if name.isidentifier() and isinstance(code, int) and not name.startswith("_")
    }
    return (codes.get(code, "-") for code in range(max(codes) + 1))


def main() -> None:
    print(f"# Written by scripts/derive_schema.py from ai-edge-litert {version('ai-edge-litert')}.")
    print("# enum|union NAME CASE...  (numbered from 0)    table NAME SLOT:FIELD:TYPE[:DEFAULT]...")
    for enum in sorted({"BuiltinOperator", *ENUM_FIELDS.values()}):
        print("enum", enum, *cases(enum))
    for union in sorted(set(UNION_FIELDS.values())):
        print("union", union, *cases(union))
    for name, table in sorted(vars(schema).items()):
        if inspect.isclass(table) and hasattr(table, "GetRootAs"):
            print("table", name, *fields(name))


if __name__ == "__main__":
    main()
