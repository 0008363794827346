import struct

import numpy as np
import pytest
import scipy.io
from PIL import Image

from fastunsup import datasets, io

MATRIX = np.arange(6).reshape(2, 3)


def lush_bytes(array, code, order="<"):
    sizes = [*array.shape, 1, 1][: max(3, array.ndim)] if array.ndim else []
    header = struct.pack(f"{order}{2 + len(sizes)}i", 0x1E3D4C00 + code, array.ndim, *sizes)
    return header + array.astype(array.dtype.newbyteorder(order)).tobytes()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("shape", [(), (6,), (2, 3), (1, 2, 1, 3)])
@pytest.mark.parametrize(
    ("code", "kind"), list(zip(b"QSTUVW", ["f4", "f8", "i4", "u1", "i2", "i1"], strict=True))
)
def test_binary_lush(code, kind, shape, order, tmp_path):
    array = np.resize(MATRIX + 1, shape).astype(kind)
    (tmp_path / "m.mat").write_bytes(lush_bytes(array, code, order))
    np.testing.assert_array_equal(io.read_matrix(tmp_path / "m.mat"), array, strict=True)


@pytest.mark.parametrize(
    "text", [".MAT 2 2 3\n0 1 2\n3 4 5\n", "\ufeff\n.mat 2 2 3 0\t+1 2\r\n3 4 5."]
)
def test_text_lush(text, tmp_path):
    (tmp_path / "m.mat").write_bytes(text.encode())
    np.testing.assert_array_equal(io.read_matrix(tmp_path / "m.mat"), MATRIX)


def test_matlab_and_npy(tmp_path):
    np.save(tmp_path / "m.npy", MATRIX)
    scipy.io.savemat(tmp_path / "one.mat", {"X": MATRIX, "note": "text"})
    scipy.io.savemat(tmp_path / "two.mat", {"X": MATRIX, "y": [1]})
    for name, variable in ("m.npy", None), ("one.mat", None), ("two.mat", "X"):
        np.testing.assert_array_equal(io.read_matrix(tmp_path / name, variable), MATRIX)
    with pytest.raises(ValueError, match=r"two.mat.*\['X', 'y'\]"):
        io.read_matrix(tmp_path / "two.mat")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"hello", "only a header"),
        (lush_bytes(MATRIX * 1.0, 0x53)[:-1], "takes 48 bytes, but 47"),
        (lush_bytes(MATRIX * 1.0, 0x53)[:6], "damaged"),
        (struct.pack("<5i", 0x1E3D4C53, 2, 2**30, 2**30, 1), "but 0 follow"),
        (b".MAT 2 2 3 1 2", "takes 6 numbers, but 2"),
        (b".MAT 2 2 2 1 2 x 4", "row 2, column 1: 'x'"),
        (b"MATLAB 5.0", "damaged"),
    ],
)
def test_bad_matrix_is_named(content, message, tmp_path):
    (tmp_path / "bad.mat").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.mat: .*{message}"):
        io.read_matrix(tmp_path / "bad.mat")


def test_real_lush_files(data):
    shapes = {path.stem: io.read_matrix(path).shape for path in data("lush").glob("*.mat")}
    assert (shapes["2"], shapes["perceptron_patterns"]) == ((3, 32, 32), (10, 35))


@pytest.mark.parametrize(
    ("name", "channels", "kind"),
    [("a.pgm", (), "u1"), ("a.pgm", (), "u2"), ("a.png", (), "u2")]
    + [("a.PNG", (n,), "u1") for n in (2, 3, 4)],
)
def test_images_round_trip(name, channels, kind, tmp_path, rng):
    pixels = rng.integers(np.iinfo(kind).max, size=(5, 7, *channels), dtype=kind)
    io.write_image(tmp_path / name, pixels)
    np.testing.assert_array_equal(io.read_image(tmp_path / name), pixels, strict=True)


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(MATRIX.astype(np.uint8)).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(io.read_image(tmp_path / "a.png"), np.rot90(MATRIX, -1))


@pytest.mark.parametrize("kind", ["cut", "text", "huge"])
def test_bad_image_is_named(kind, tmp_path):
    path = tmp_path / "bad.png"
    io.write_image(path, datasets.load_photo()[:50])
    content = {"cut": path.read_bytes()[:9000], "text": b"hello", "huge": b"P5 90000 90000 255 "}
    path.write_bytes(content[kind])
    with pytest.raises(ValueError, match=r"bad.png: .*(truncated|not an image|exceeds limit)"):
        io.read_image(path)


def test_real_images(data):
    paths = [path for path in data("images").glob("*/*") if path.suffix]
    images = {
        path.stem + path.suffix * (path.stem == "hopper"): io.read_image(path) for path in paths
    }

    def distance(first, second, scale=1):
        return abs(images[first] / scale - images[second]).mean()

    assert distance("Portrait_6", "Portrait_1") < 3
    assert distance("hopper_16bit", "hopper_8bit", 257) < 1
    assert max(distance(f"hopper_orientation_{n}", "hopper.jpg") for n in range(2, 9)) < 8
    for name in "tbbn0g04", "tbwn0g16", "tbbn3p08", "tbrn2c08":
        assert images[name][0, 0, -1] == 0 < images[name][16, 16, -1]
    assert images["pil_sample_cmyk"].shape[2] == 3


def test_faces_in_natural_order_without_clutter(tmp_path):
    for level, name in enumerate(["s2/2.pgm", "s2/10.PNG", "S10/1.pgm", "s2/x_Ambient.pgm"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        io.write_image(tmp_path / name, np.full((7, 4), level, np.uint8))
    for name in "README", "s2/._2.pgm", "s2/3.pgm.bad":
        (tmp_path / name).write_text("clutter")
    X, labels, shape = io.read_faces(tmp_path, reduce=2)
    assert (X[:, 0].tolist(), labels.tolist(), shape) == ([0, 1, 2], [0, 0, 1], (3, 2))
    io.write_image(tmp_path / "s2/1.pgm", np.zeros((6, 4), np.uint8))
    with pytest.raises(ValueError, match=r"1.pgm is 4×6, but the other faces are 4×7"):
        io.read_faces(tmp_path, reduce=2)


def test_samples():
    X, labels, shape = datasets.load_faces()
    assert (X.shape, shape, np.bincount(labels).tolist()) == ((130, 10304), (112, 92), [10] * 13)
    assert datasets.load_photo().shape == (400, 600, 3)


def test_sample_faces_are_intact(data):
    real = {row.tobytes() for row in io.read_faces(data("ORL")).X}
    assert {row.tobytes() for row in datasets.load_faces().X} <= real


def test_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), io.atomic_write(tmp_path / "out") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
