"""Compare the .mlir files that we wrote in a folder with how LiteRT's MLIR reads their sources."""

import multiprocessing
import re
import sys
from collections import Counter
from pathlib import Path

from litert_converter import model_utils_ext
from litert_converter.mlir import ir
from litert_converter.tools.model_utils.transform import get_ir_context


def parse(path):
    return ir.Module.parse(path.read_text())


def tfl_ops(module):
    """Each op that computes, with its result types and its properties."""
    functions = [function for function in module.body.operations if function.regions[0].blocks]
    ops = [op.operation for function in functions for op in function.regions[0].blocks[0]]
    return Counter(
        (op.name, str(list(map(str, op.results.types))), str(properties(op)))
        for op in ops
        if op.name.startswith("tfl.") and "const" not in op.name and op.name != "tfl.no_value"
    )


def properties(op):
    names = [name for name in model_utils_ext.get_operation_attribute_names(op) if "." not in name]
    return sorted((name, str(op.attributes[name])) for name in names)


def spellings(text):
    """How each TFL op starts: quoted or not, and with or without a bracket."""
    return re.findall(r'= ("?tfl\.\w+"?[ (])', text)


def import_tflite(source):
    with get_ir_context() as context:
        return tfl_ops(model_utils_ext.flatbuffer_to_mlir(source.read_bytes(), context))


def generic_text(path):
    # A context renames a resource that it has seen before.
    with get_ir_context() as context:
        context.allow_unregistered_dialects = True
        return parse(path).operation.get_asm(print_generic_op_form=True)


def judge_text(source):
    try:
        expected = generic_text(source)
    except ir.MLIRError:
        return "unknown to LiteRT"
    assert generic_text(source.with_suffix(".mlir")) == expected, source
    return "same text"


def judge_model(source):
    # The importer aborts on some models.
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.Process(target=lambda: sender.send(import_tflite(source)))
    child.start()
    sender.close()
    try:
        expected = receiver.recv()
    except EOFError:
        return "not imported by LiteRT"
    with get_ir_context() as context:
        context.allow_unregistered_dialects = True
        try:
            module = parse(source.with_suffix(".mlir"))
            found = tfl_ops(module)
            ours = spellings(source.with_suffix(".mlir").read_text())
            assert ours == spellings(module.operation.get_asm(large_elements_limit=0)), source
        except ir.MLIRError as error:
            print(source.name, str(error)[:400])
            return "refused"
    if found != expected:
        print(
            source.name, *[str(list(ops)[:1])[:600] for ops in (found - expected, expected - found)]
        )
    return "same ops" if found == expected else "other ops"


def main():
    folder = Path(sys.argv[1])
    verdicts = Counter(judge_model(source) for source in sorted(folder.glob("*.tflite")))
    verdicts += Counter(judge_text(source) for source in folder.glob("*.source"))
    print(dict(verdicts))
    assert verdicts["same text"] > 2000 and verdicts["same ops"] > 130
    # LiteRT's importer folds a slice in one model.
    assert verdicts["refused"] == 0 and verdicts["other ops"] <= 1


if __name__ == "__main__":
    main()
