"""What reaches a model's inputs, seen through models that return them."""

import struct
import zipfile
import zlib

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from nets import Net, call
from support import CORPUS, litelens, needs_corpus
from tflite_builder import Builder


def echo(folder, dtype="float32", quantization=None, **shapes):
    """Returns each input as `<name>_out`. A size of -1 is dynamic."""
    b, inputs, outputs = Builder(), [], []
    for name, shape in shapes.items():
        x, y = (b.tensor(name + end, np.abs(shape), dtype) for end in ("", "_out"))
        for tensor in b.graph.tensors[-2:]:
            tensor.shapeSignature, tensor.quantization = list(shape), quantization
        order = b.constant(f"{name}_order", np.arange(len(shape), dtype=np.int32))
        inputs.append(x)
        outputs.append(b.op("TRANSPOSE", [x, order], y))
    (path := folder / "echo.tflite").write_bytes(b.finish(inputs, outputs))
    return path


def fed(model, *arguments):
    target = model.with_name("outputs.npz")
    litelens("run", model, "-o", target, "--samples", *arguments)
    return dict(np.load(target))


def messages(model, *arguments, status=1):
    target = model.with_name("outputs.npz")
    found = litelens("run", model, "-o", target, "--samples", *arguments, status=status)
    return " ".join(diagnostic["message"] for diagnostic in found["diagnostics"])


def saved(folder, values, name="samples.npy"):
    np.save(folder / name, values)
    return folder / name


def png(path, pixels, dtype="u1"):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width, channels = pixels.shape
    bits, color_type = 8 * np.dtype(dtype).itemsize, {3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, bits, color_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(dtype).tobytes() for row in pixels))
    parts = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + parts)
    return path


VALUES = np.arange(4 * 2 * 3).reshape(4, 2, 3)
PIXELS = np.random.default_rng(0).integers(256, size=(4, 6, 3))


@pytest.mark.parametrize(
    "values",
    [
        *(VALUES.astype(dtype) for dtype in ["<f4", ">f4", "f8", "f2", "u1", "i8", ">i2"]),
        np.asfortranarray(VALUES, "f4"),
        VALUES[:, None].astype("f4"),
    ],
    ids=lambda values: f"{values.dtype.str}{values.shape}{values.flags.f_contiguous}",
)
def test_an_array_gives_the_same_however_it_was_saved(values, tmp_path):
    found = fed(echo(tmp_path, x=(1, 2, 3)), saved(tmp_path, values))
    np.testing.assert_array_equal(found["x_out"], VALUES[:, None])


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_arrays_go_to_inputs_by_name_and_never_by_position(write, tmp_path):
    model, path = echo(tmp_path, a=(1, 2, 3), b=(1, 2, 3)), tmp_path / "samples.npz"
    write(path, b=VALUES, a=-VALUES)
    found = fed(model, path)
    assert (found["a_out"][:, 0] == -VALUES).all()
    assert (found["b_out"][:, 0] == VALUES).all()
    write(path, VALUES, -VALUES)
    assert "no samples for the input `a`" in messages(model, path)
    write(path, a=VALUES, b=VALUES[:3])
    assert "4 samples for `a`, but 3 for `b`" in messages(model, path)
    files = [saved(tmp_path, VALUES, "b.npy"), saved(tmp_path, -VALUES, "a.npy")]
    assert (fed(model, *files)["a_out"][:, 0] == -VALUES).all()


def test_a_wrong_shape_or_type_names_the_input_and_both_sides(tmp_path):
    message = messages(echo(tmp_path, x=(1, 3, 2)), saved(tmp_path, VALUES))
    assert all(part in message.replace("\u00d7", "x") for part in ["`x`", "1x3x2", "4x2x3"])
    model = echo(tmp_path, "int32", ids=(1, 2, 3))
    message = messages(model, saved(tmp_path, VALUES / 2))
    assert all(part in message for part in ["`ids`", "int32", "f64"])
    assert "does not fit" in messages(model, saved(tmp_path, VALUES << 40))


def test_dynamic_dimensions_follow_the_array_or_the_flag(tmp_path):
    model = echo(tmp_path, x=(1, -1, 3))
    assert fed(model, saved(tmp_path, VALUES))["x_out"].shape == (4, 1, 2, 3)
    assert fed(model, "random:2", "--input-shape", "x=1,7,3")["x_out"].shape == (2, 1, 7, 3)
    assert "no input `y`" in messages(model, "random", "--input-shape", "y=1,7,3")


def test_images_are_normalised_per_channel_in_either_layout(tmp_path):
    image, mean, std = png(tmp_path / "a.png", PIXELS), np.array([1, 2, 3]), np.array([4, 5, 6])
    flags, expected = ["--mean", "1,2,3", "--std", "4,5,6"], (PIXELS - mean) / std
    found = fed(echo(tmp_path, x=(1, 4, 6, 3)), image, *flags)["x_out"]
    np.testing.assert_allclose(found[0, 0], expected, rtol=1e-6)
    found = fed(echo(tmp_path, x=(1, 3, 4, 6)), image, *flags)["x_out"]
    np.testing.assert_allclose(found[0, 0], expected.transpose(2, 0, 1), rtol=1e-6)


def test_images_are_stretched_or_cropped_in_order_of_name(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    png(folder / "b.png", PIXELS)
    png(folder / "a.png", np.full((9, 5, 3), 7))
    (folder / "notes.txt").write_text("not a sample")
    model = echo(tmp_path, x=(1, 4, 4, 3))
    stretched, cropped = (
        fed(model, folder, "--resize", how)["x_out"] for how in ["stretch", "crop"]
    )
    assert (stretched[0] == 7).all()
    assert stretched[1].mean() == pytest.approx(PIXELS.mean(), abs=3)
    np.testing.assert_array_equal(cropped[1, 0], PIXELS[:, 1:5])


def test_each_class_may_have_a_folder_of_its_own(tmp_path):
    for level, name in [(2, "dog"), (1, "cat")]:
        (folder := tmp_path / "photos" / name).mkdir(parents=True)
        png(folder / "0.png", np.full((1, 1, 3), level))
    found = fed(echo(tmp_path, x=(1, 1, 1, 3)), tmp_path / "photos", "--std", "1")["x_out"]
    assert found[..., 0].ravel().tolist() == [1, 2]


def test_grey_is_weighted_as_in_training_pipelines(tmp_path):
    found = fed(echo(tmp_path, x=(1, 4, 6, 1)), png(tmp_path / "a.png", PIXELS), "--std", "1")
    expected = PIXELS @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(found["x_out"][0, 0, ..., 0], expected, atol=0.501)


def test_what_is_lost_of_images_is_named(tmp_path):
    model, deep = echo(tmp_path, x=(1, 4, 6, 3)), png(tmp_path / "deep.png", PIXELS * 16, ">u2")
    assert "deep.png has 16 bits" in messages(model, deep, status=0)
    for alpha in [255, 128]:
        image = png(tmp_path / "ink.png", np.dstack([PIXELS, np.full((4, 6), alpha)]))
        assert ("transparent" in messages(model, image, status=0)) == (alpha < 255)
    (tmp_path / "old.bmp").write_bytes(b"BM" + bytes(60))
    assert "leaves out 1 image" in messages(model, image, tmp_path / "old.bmp", status=0)


def test_each_file_is_one_clip_for_an_input_of_any_length(tmp_path):
    clips = [saved(tmp_path, np.arange(5.0) + start, f"clip{start}.npy") for start in (0, 9)]
    found = fed(echo(tmp_path, waveform=(-1,)), *clips)["waveform_out"]
    assert found.tolist() == [[0, 1, 2, 3, 4], [9, 10, 11, 12, 13]]


@pytest.mark.parametrize("is_logit", [True, False])
def test_one_score_is_a_logit_or_a_probability(is_logit, tmp_path):
    net = Net()
    x = net.value("x", [1, 4])
    logit = net.dense(x, 1)
    net.close([x], [logit if is_logit else net.apply("LOGISTIC", logit)], "main")
    source, file = net.save(tmp_path, x=(inputs := net.normal(50, 4)))
    labels = call(source, x=inputs).ravel() > (0 if is_logit else 0.5)
    np.savez(file, x=inputs, labels=np.int32(labels))
    assert litelens("run", source, "--samples", file)["top1_correct"] == 50


def test_a_quantized_input_takes_real_values_stored_integers_or_pixels(tmp_path):
    parameters = schema.QuantizationParametersT(scale=[0.5], zeroPoint=[-3])
    model = echo(tmp_path, "int8", parameters, x=(1, 2, 3))
    for dtype, expected in [("f4", 2 * VALUES - 3), ("i1", VALUES), ("u1", VALUES - 128)]:
        found = fed(model, saved(tmp_path, VALUES.astype(dtype)))["x_out"]
        np.testing.assert_array_equal(found[:, 0], expected)
    assert "holds only" in messages(model, saved(tmp_path, VALUES * 20.0), status=0)


def test_normalising_twice_is_noticed(tmp_path):
    model = echo(tmp_path, x=(1, 2, 3))
    assert "twice" in messages(model, saved(tmp_path, VALUES / 24), "--std", "255", status=0)
    assert not messages(model, saved(tmp_path, VALUES * 10), "--std", "255", status=0)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "not a .npy"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{", "cut short"),
        (b"\x89PNG\r\n\x1a\n" + bytes(30), "image cannot be read"),
        (b"PK\3\4" + bytes(30), "zip is cut short"),
    ],
)
def test_a_damaged_file_is_named(content, expected, tmp_path):
    (path := tmp_path / "broken.bin").write_bytes(content)
    message = messages(echo(tmp_path, x=(1, 4, 4, 3)), path)
    assert "broken.bin" in message
    assert expected in message


def test_arrays_that_hold_no_samples_are_refused(tmp_path):
    model = echo(tmp_path, x=(1, 2, 3))
    assert "no samples" in messages(model, saved(tmp_path, VALUES[:0]))
    assert "Python objects" in messages(model, saved(tmp_path, VALUES.astype(object)))
    path = saved(tmp_path, VALUES)
    path.write_bytes(path.read_bytes()[:-8])
    assert "cut short" in messages(model, path)


def test_labels_are_numbers_one_hot_rows_or_text(tmp_path):
    model, scores = echo(tmp_path, x=(1, 3)), saved(tmp_path, np.eye(3)[[2, 0, 1, 1]])
    (text := tmp_path / "labels.txt").write_bytes(b"\xef\xbb\xbf2\r\n0\r\n1\r\n0\r\n")
    labels = np.array([2, 0, 1, 0])
    np.savez(both := tmp_path / "both.npz", x=np.load(scores), labels=labels)
    for flags in [
        [scores, "--labels", text],
        [scores, "--labels", saved(tmp_path, labels, "numbers.npy")],
        [scores, "--labels", saved(tmp_path, np.eye(3)[labels], "rows.npy")],
        [both],
    ]:
        assert litelens("debug", model, "--samples", *flags)["output"]["float_top1"] == 3
    text.write_text("2 0 1")
    assert "4 samples, but 3 labels" in messages(model, scores, "--labels", text)


def test_a_table_labels_a_folder_by_number_or_by_the_names_that_the_model_lists(tmp_path):
    model, table = echo(tmp_path, x=(1, 1, 1, 3)), tmp_path / "labels.csv"
    with zipfile.ZipFile(model, "a") as packed:
        packed.writestr("labels.txt", "red\ngreen\nblue\n")
    (photos := tmp_path / "photos").mkdir()
    for name, color in [("10", 2), ("2", 0), ("a, b", 1)]:
        png(photos / f"{name}.png", 255 * np.eye(3)[color].reshape(1, 1, 3))
    table.write_text('file,label\n"a, b.png",Green\n2.png,0\n10.png,blue\n')
    report = litelens("run", model, "--samples", photos, "--std", "255", "--labels", table)
    assert (report["top1_correct"], report["diagnostics"]) == (3, [])
    table.write_text(table.read_text().replace("blue", "teal"))
    assert "line 4: `teal` is none of the classes" in messages(model, photos, "--labels", table)


@needs_corpus
@pytest.mark.parametrize("name", ["v1_025_224_float", "v1_025_224_uint8", "v2_224_int8"])
def test_a_photo_needs_no_flags_where_the_model_says_what_it_takes(name, tmp_path):
    model, target = CORPUS / f"tflite/real/mobilenet_{name}.tflite", tmp_path / "outputs.npz"
    litelens("run", model, "--samples", CORPUS / "inputs/burger-224.png", "-o", target)
    (scores,) = np.load(target).values()
    names = (CORPUS / "inputs/imagenet_labels.txt").read_text().splitlines()
    assert names[scores.argmax() - scores.size] == "cheeseburger"
