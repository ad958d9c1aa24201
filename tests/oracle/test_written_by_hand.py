"""TFL text that never was a .tflite file, run in LiteRT."""

import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from support import CORPUS, SAMPLES, convert, litelens, needs_corpus, outputs, refusal, unpack

ALIASES = "!v = tensor<2xf32>\n!n = tensor<i32>\n"


def write(tmp_path, text):
    (tmp_path / "model.mlir").write_text(ALIASES + text)
    return tmp_path / "model.mlir"


def run(tmp_path, text, *inputs):
    model = convert(write(tmp_path, text), tmp_path / "model.tflite")
    return [output.tolist() for output in outputs(model, inputs=inputs)]


@pytest.mark.parametrize("name", ["tac-placement", "gpu-blocker"])
def test_samples_run(name, tmp_path):
    [output] = outputs(convert(SAMPLES / f"{name}.mlir", tmp_path / "model.tflite"))
    assert np.isfinite(output).all() and output.std() > 0


def test_a_loop_with_its_body_inline(tmp_path):
    text = """
    func.func private @unused() { return }
    func.func @main(%x: !v, %step: !v) -> !v {
      %zero = arith.constant dense<0> : !n
      %one = arith.constant dense<1> : !n
      %0:2 = "tfl.while"(%zero, %x) ({
      ^bb0(%i: !n, %sum: !v):
        %limit = arith.constant dense<3> : !n
        %more = tfl.less(%i, %limit) : (!n, !n) -> tensor<i1>
        "tfl.yield"(%more) : (tensor<i1>) -> ()
      }, {
      ^bb0(%i: !n, %sum: !v):
        %j = tfl.add %i, %one {fused_activation_function = "NONE"} : !n
        %next = tfl.add %sum, %step {fused_activation_function = "NONE"} : !v
        "tfl.yield"(%j, %next) : (!n, !v) -> ()
      }) : (!n, !v) -> (!n, !v)
      return %0#1 : !v
    }"""
    assert run(tmp_path, text, [1, 2], [10, 20]) == [[31, 62]]


@pytest.mark.parametrize(("flag", "expected"), [(True, [1, 2]), (False, [-1, 2])])
def test_both_forms_of_if(flag, expected, tmp_path):
    text = """
    func.func @main(%flag: tensor<i1>, %x: !v) -> (!v, !v) {
      %0 = "tfl.if"(%flag) ({
        %a = "tfl.abs"(%x) : (!v) -> !v
        "tfl.yield"(%a) : (!v) -> ()
      }, {
        %b = "tfl.neg"(%x) : (!v) -> !v
        "tfl.yield"(%b) : (!v) -> ()
      }) : (tensor<i1>) -> !v
      %1 = "tf.If"(%flag, %x) {then_branch = @abs, else_branch = @neg} : (tensor<i1>, !v) -> !v
      return %0, %1 : !v, !v
    }
    func.func @abs(%x: !v) -> !v { %0 = "tfl.abs"(%x) : (!v) -> !v  return %0 : !v }
    func.func @neg(%x: !v) -> !v { %0 = "tfl.neg"(%x) : (!v) -> !v  return %0 : !v }"""
    assert run(tmp_path, text, flag, [1, -2]) == [expected, expected]


def test_options_that_types_imply_and_packed_constants(tmp_path):
    text = """
    !w = tensor<3x!quant.uniform<i4:f32, 0.5>>
    func.func @main(%x: !v) -> (tensor<i64>, tensor<1xi64>, tensor<3xf32>) {
      %axis = arith.constant dense<0> : !n
      %0 = "tfl.arg_max"(%x, %axis) : (!v, !n) -> tensor<i64>
      %1 = "tfl.shape"(%x) : (!v) -> tensor<1xi64>
      %w = "tfl.pseudo_qconst"() {qtype = !w, value = dense<[-8, 7, -1]> : tensor<3xi4>} : () -> !w
      %2 = "tfl.dequantize"(%w) : (!w) -> tensor<3xf32>
      return %0, %1, %2 : tensor<i64>, tensor<1xi64>, tensor<3xf32>
    }"""
    assert run(tmp_path, text, [1, 5]) == [1, [2], [-4, 3.5, -0.5]]


def lstm(state):
    operands = ["%x", *["%w"] * 8, *["%n"] * 3, *["%b"] * 4, "%n", "%n", "%s", "%s", *["%n"] * 4]
    types = {"%x": "!x", "%w": "tensor<2x2xf32>", "%n": "none", "%b": "!v", "%s": "tensor<1x2xf32>"}
    return f"""
    !x = tensor<1x2x2xf32>
    func.func @main(%x: !x) -> !x {{
      %w = arith.constant dense<0.1> : tensor<2x2xf32>
      %b = arith.constant dense<0.0> : !v
      %s = arith.constant dense<{state}> : tensor<1x2xf32>
      %n = "tfl.no_value"() {{value}} : () -> none
      %0 = "tfl.unidirectional_sequence_lstm"({", ".join(operands)})
        {{fused_activation_function = "TANH", time_major = false}}
        : ({", ".join(types[name] for name in operands)}) -> !x
      return %0 : !x
    }}"""


def test_a_recurrent_state_is_known_by_its_position(tmp_path):
    hidden = cell = 0
    for step in run(tmp_path, lstm("0.0"), np.ones((1, 2, 2)))[0][0]:
        total = 0.2 * (1 + hidden)
        gate = 1 / (1 + np.exp(-total))
        cell = gate * (cell + np.tanh(total))
        hidden = gate * np.tanh(cell)
        assert step == pytest.approx([hidden] * 2, rel=1e-4)
    found = refusal(write(tmp_path, lstm("1.0")), tmp_path / "other.tflite")
    assert "starts at zero" in found["message"]


def test_a_signature_and_a_composite(tmp_path):
    text = """
    func.func @main(%x: !v {tf_saved_model.index_path = ["a"]})
        -> (!v {tf_saved_model.index_path = ["b"]})
        attributes {tf_saved_model.exported_names = ["negate"]} {
      %0 = stablehlo.composite "my.neg" %x {composite_attributes = {n = 2}, decomposition = @neg}
        : (!v) -> !v
      return %0 : !v
    }
    func.func private @neg(%x: !v) -> !v { %0 = "tfl.neg"(%x) : (!v) -> !v  return %0 : !v }"""
    model = convert(write(tmp_path, text), tmp_path / "model.tflite")
    negate = Interpreter(model_path=str(model)).get_signature_runner("negate")
    assert negate(a=np.float32([1, -2]))["b"].tolist() == [-1, 2]
    assert "composite_attributes = {n = 2}" in convert(model, tmp_path / "back.mlir").read_text()


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ('"tf.Erf"(%x)', "`tf.Erf`: it has no TFLite form"),
        ('"tfl.softmax"(%x)', "attribute `beta`: it is missing"),
        ('"tfl.unpack"(%x) {axis = 0 : i32}', "attribute `num`: it is missing"),
        ('"tfl.gelu"(%x) {aproximate = true}', "no place for its attribute `aproximate`"),
        ('"tfl.l2_normalization"(%x) {fused_activation_function = "X"}', "one of NONE, RELU"),
    ],
)
def test_an_op_that_cannot_be_written_is_named_with_its_line(op, cause, tmp_path):
    text = f"func.func @main(%x: !v) -> !v {{\n%0 = {op} : (!v) -> !v\nreturn %0 : !v\n}}"
    diagnostic = refusal(write(tmp_path, text), tmp_path / "model.tflite")
    assert cause in diagnostic["message"] and diagnostic["line"] == 4


def test_elided_weights_are_not_invented(tmp_path):
    text = "%0 = arith.constant dense_resource<__elided__> : !v"
    assert "not in the file" in refusal(write(tmp_path, text), tmp_path / "out.tflite")["message"]


@needs_corpus
@pytest.mark.parametrize(
    "name",
    [
        "resnet8_cifar10_int8",
        "mobilenet_v2_224_int8",
        "movenet_lightning_int8",
        "mnist_lstm_int8",
        "face_detection_full_range_sparse",
        "wake_word_streaming_int8",
    ],
)
def test_real_models_without_our_attributes(name, tmp_path):
    """What is left is the text that TensorFlow would print."""
    source = CORPUS / f"tflite/real/{name}.tflite"
    text = convert(source, tmp_path / "model.mlir").read_text()
    listed, braced = r"\[(?:[^][]|\[[^][]*\])*\]", r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
    value = rf"(?:{listed}|{braced}|(?:#tfl|array)<[^>]*>|[^,}}]*)"
    text = re.sub(rf"litelens\.\w+(?: = {value})?(, )?", "", text).replace(", }", "}")
    assert "litelens" not in text
    (tmp_path / "model.mlir").write_text(text)
    result = convert(tmp_path / "model.mlir", tmp_path / "model.tflite")
    for after, before in zip(outputs(result), outputs(source), strict=True):
        assert after.tobytes() == before.tobytes()

    def versions(path):
        found = {}
        for code in unpack(path.read_bytes()).operatorCodes:
            builtin = max(code.builtinCode, code.deprecatedBuiltinCode)
            found[builtin] = max(code.version, found.get(builtin, 0))
        return found

    if name.startswith(("resnet8", "movenet")):
        assert versions(result).items() <= versions(source).items()
    assert litelens("inspect", result)["diagnostics"] == []
