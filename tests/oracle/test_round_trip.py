""".tflite to .mlir to .tflite, judged by LiteRT."""

import inspect
import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from support import (
    CORPUS,
    FACTS,
    ROOT,
    SAMPLES,
    contents,
    convert,
    litelens,
    needs_corpus,
    outputs,
    refusal,
    unpack,
)
from tflite_builder import Builder, pack

CNN = SAMPLES / "shapes-cnn.tflite"


def round_trip(source, tmp_path):
    result = convert(convert(source, tmp_path / "text.mlir"), tmp_path / f"ours-{source.name}")
    assert contents(result) == contents(source)
    assert convert(source, tmp_path / "direct.tflite").read_bytes() == result.read_bytes()
    model = schema.Model.GetRootAs(result.read_bytes(), 0)
    for buffer in map(model.Buffers, range(model.BuffersLength())):
        start = (
            buffer._tab.Vector(buffer._tab.Offset(4)) if buffer.DataLength() else buffer.Offset()
        )
        assert start % 16 == 0
    return result


def assert_same_outputs(result, source):
    for after, before in zip(outputs(result), outputs(source), strict=True):
        assert after.tobytes() == before.tobytes()


def save(tmp_path, data):
    (tmp_path / "source.tflite").write_bytes(data)
    return tmp_path / "source.tflite"


@needs_corpus
@pytest.mark.parametrize("name", FACTS or ["none"])
def test_corpus(name, tmp_path):
    source = CORPUS / "tflite" / name
    result = round_trip(source, tmp_path)
    if FACTS[name]["invokes"]:
        assert_same_outputs(result, source)


@pytest.mark.parametrize("source", sorted(SAMPLES.glob("*.tflite")), ids=lambda path: path.name)
def test_samples(source, tmp_path):
    assert_same_outputs(round_trip(source, tmp_path), source)


def test_short_forms_read_back(tmp_path):
    litelens("convert", CNN, "--short", "-o", tmp_path / "short.mlir")
    assert " = tfl.add %" in (tmp_path / "short.mlir").read_text()
    assert contents(convert(tmp_path / "short.mlir", tmp_path / "out.tflite")) == contents(CNN)


@needs_corpus
def test_an_omitted_operand_is_spelled_out_and_written_only_once_edited(tmp_path):
    source = CORPUS / "tflite/real/face_detection_short_range_fp16.tflite"
    text = convert(source, tmp_path / "text.mlir").read_text()
    assert text.count("litelens.implied") == 4
    (tmp_path / "text.mlir").write_text(text.replace("dense<[1, -1, 16]>", "dense<[-1, 1, 16]>"))
    graph = unpack(convert(tmp_path / "text.mlir", tmp_path / "out.tflite").read_bytes()).subgraphs[
        0
    ]
    reshapes = [
        op for op in graph.operators if isinstance(op.builtinOptions, schema.ReshapeOptionsT)
    ]
    assert sorted(len(op.inputs) for op in reshapes) == [1, 1, 2, 2]


def test_the_sample_cnn_is_trained():
    images, labels = (np.load(SAMPLES / f"shapes-{name}.npy") for name in ("images", "labels"))
    assert [outputs(CNN, inputs=[image[None]])[0].argmax() for image in images] == list(labels)


def test_our_schema_table_is_what_the_script_derives(capsys):
    import derive_schema

    derive_schema.main()
    assert capsys.readouterr().out == (ROOT / "core/src/tflite/schema.txt").read_text()


def filled(table):
    """An options table with every field away from its default."""
    options, reader = getattr(schema, table + "T")(), getattr(schema, table)
    for name, default in vars(options).items():
        accessor = inspect.getsource(getattr(reader, name[0].upper() + name[1:]))
        if default is None:
            value = "text" if "String(" in accessor else [1, 0]
        else:
            value = not default if isinstance(default, bool) else default + 1
        setattr(options, name, value)
    return options


def test_every_builtin_with_its_options(tmp_path):
    lines = (ROOT / "core/src/ops/builtins.txt").read_text().splitlines()
    rows = [line.split("|") for line in lines if not line.startswith("#")]
    usual = {name: row[1].strip() for row in rows for name in row[0].split()}
    unions = [
        (schema.BuiltinOptions, "builtinOptions"),
        (schema.BuiltinOptions2, "builtinOptions2"),
    ]
    tables = {name: union for union in unions for name in vars(union[0]) if "Options" in name}
    builtins = [
        name for name in vars(schema.BuiltinOperator) if name.isupper() and name != "CUSTOM"
    ]
    cases = [(name, usual.get(name.lower().replace("hlo_", "hlo."))) for name in builtins]
    b = Builder()
    x = b.tensor("x", [2])
    for index, (builtin, table) in enumerate(cases + [("ABS", table) for table in tables]):
        b.op(builtin, [x, -1], b.tensor(f"y{index}", [2]))
        if table:
            union, field = tables[table]
            setattr(b.graph.operators[-1], field, filled(table))
            setattr(b.graph.operators[-1], field + "Type", getattr(union, table))
    b.model.subgraphs.append(schema.SubGraphT([], [], [], [], "callee"))
    round_trip(save(tmp_path, b.finish([x], [x])), tmp_path)


def test_odd_tensors(tmp_path):
    b = Builder()
    for name, code in vars(schema.TensorType).items():
        for size in (1, 3, 8, 128, 1024) if name.isupper() else ():
            data = np.arange(size, dtype=np.uint8) % 2 if name == "BOOL" else np.arange(size) * 37
            tensor = b.graph.tensors[b.constant(f"{name},{size}", data.astype(np.uint8))]
            tensor.type, tensor.shape = code, [128 if size > 8 else 2]

    def tensor(shape, **fields):
        index = b.tensor("same name", shape, "int8")
        vars(b.graph.tensors[index]).update(fields)
        return index

    quantization, blockwise = schema.QuantizationParametersT, schema.BlockwiseQuantizationT
    inputs = [
        tensor([], hasRank=False),
        tensor([], name=None),
        tensor([1, 3], shapeSignature=[-1, 3], name=b"\xff\n"),
        tensor([-1, 3], name=""),
        tensor([2], shapeSignature=[2], isVariable=True, type=99),
        tensor([2], quantization=quantization(scale=[0.0], zeroPoint=[0])),
        tensor([2], quantization=quantization([-1.0], [1.0], [0.5, 0.25], [1])),
        tensor([2, 2], quantization=quantization(None, None, [0.5, 0.25], [0, 0], 0, None, 7)),
        tensor([2, 2], quantization=quantization(None, None, None, None, 2, blockwise(3, -1, 2))),
        tensor([2], buffer=5),
    ]
    twice = b.op("NEG", [b.op("ABS", inputs, tensor([2]))], len(b.graph.tensors) - 1)
    b.model.operatorCodes[0].builtinCode, b.model.operatorCodes[1].builtinCode = 0, 5000
    b.model.metadata = [
        schema.MetadataT("z", 2),
        schema.MetadataT("a", 4),
        schema.MetadataT("z", 3),
    ]
    b.finish(inputs[:1], [twice, twice])
    b.graph.inputs = inputs
    b.model.signatureDefs.append(
        schema.SignatureDefT([schema.TensorMapT("b", inputs[3])], [], "two")
    )
    source = save(tmp_path, pack(b.model))
    round_trip(source, tmp_path)
    inspection = litelens("inspect", source)
    ops = inspection["modules"][0]["functions"][0]["ops"]
    assert [op["name"] for op in ops] == ["tfl.abs", "tfl.builtin_5000"]
    assert ops[0]["outputs"] == [f"tensor_{twice}"]
    warnings = " ".join(diagnostic["message"] for diagnostic in inspection["diagnostics"])
    assert "a scale of 0" in warnings and "quantized dimension, 7, is beyond its rank" in warnings


def test_an_appended_zip_moves_with_the_model(tmp_path):
    file = io.BytesIO(CNN.read_bytes())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "disc\nsquare\n")
    source = save(tmp_path, file.getvalue())
    text = convert(source, tmp_path / "text.mlir")
    text.write_text(text.read_text().replace("Tells drawings", "Tells drawings" * 50))
    assert contents(convert(text, tmp_path / "longer.tflite"))[1] == contents(source)[1] != {}


def test_compiled_code_is_found_after_the_model_grows(tmp_path):
    def build(offset):
        b = Builder("short")
        y = b.op("CUSTOM", [b.tensor("x", [1])], b.tensor("y", [1]))
        b.model.operatorCodes[0].customCode = "DISPATCH_OP"
        options = flexbuffers.Dumps({"bytecode_offset": offset, "bytecode_size": 4, "name": "n"})
        b.graph.operators[0].customOptions = list(options)
        return b.finish([0], [y]).ljust(offset, b"\0") + b"CODE"

    text = convert(save(tmp_path, build(1024)), tmp_path / "text.mlir")
    text.write_text(text.read_text().replace("short", "long" * 2000))
    data = convert(text, tmp_path / "grown.tflite").read_bytes()
    options = flexbuffers.Loads(bytes(unpack(data).subgraphs[0].operators[0].customOptions))
    assert options["bytecode_offset"] > 8000 and data[options["bytecode_offset"] :] == b"CODE"


def test_an_op_code_that_an_edit_leaves_unused_is_dropped(tmp_path):
    """LiteRT refuses a model for any code that it lacks."""
    model = unpack(CNN.read_bytes())
    model.operatorCodes[-1].version = 77
    text = convert(save(tmp_path, pack(model)), tmp_path / "text.mlir")
    text.write_text(text.read_text().replace("litelens.version = 77", "litelens.version = 1"))
    np.testing.assert_array_equal(outputs(convert(text, tmp_path / "out.tflite")), outputs(CNN))


def test_metadata_that_counts_ops_goes_when_the_ops_change(tmp_path):
    b = Builder()
    value = x = b.tensor("x", [1])
    for kind in ["NEG", "ABS", "EXP"]:
        value = b.op(kind, [value], b.tensor(kind, [1]))
    b.model.buffers.append(schema.BufferT([1, 1, 1, 0, 4]))
    b.model.metadata = [schema.MetadataT("model_control_dependencies", 1)]
    text = convert(save(tmp_path, b.finish([x], [value])), tmp_path / "text.mlir")
    assert unpack(convert(text, tmp_path / "same.tflite").read_bytes()).metadata
    kept = [line for line in text.read_text().splitlines() if "tfl.abs" not in line]
    text.write_text("\n".join(kept).replace('"tfl.exp"(%1)', '"tfl.exp"(%0)'))
    assert not unpack(convert(text, tmp_path / "shorter.tflite").read_bytes()).metadata


def test_a_field_newer_than_ours_opens_but_is_not_dropped(tmp_path):
    class Newer(schema.SoftmaxOptionsT):
        def Pack(self, builder):
            builder.StartObject(3)
            builder.PrependInt32Slot(2, 7, 0)
            return builder.EndObject()

    model = unpack(CNN.read_bytes())
    model.subgraphs[0].operators[-1].builtinOptions = Newer()
    source = save(tmp_path, pack(model))
    assert litelens("inspect", source)["diagnostics"][0]["severity"] == "warning"
    for name in ("out.tflite", "out.mlir"):
        assert "field 2 of the SoftmaxOptions table" in refusal(source, tmp_path / name)["message"]
