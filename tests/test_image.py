import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fastunsup import datasets, image, io
from fastunsup.cli import main
from fastunsup.image.code import has_alpha
from fastunsup.io.images import eight_bit
from tests.helpers import squared_distances


@pytest.fixture
def photo():
    return datasets.load_photo()[::5, ::7]  # 80 × 86


@pytest.fixture(params=["grey", "deep grey", "12-bit", "grey + alpha", "RGB", "RGBA"])
def pixels(request, photo):
    grey, ramp = photo[..., 1], np.indices(photo.shape[:2], np.uint8)[0] * 3
    return {
        "grey": grey,
        "deep grey": grey * np.uint16(256) + photo[..., 0],
        "12-bit": grey * np.uint16(16) + photo[..., 0] % 16,
        "grey + alpha": np.dstack([grey, ramp]),
        "RGB": photo,
        "RGBA": np.dstack([photo, ramp]),
    }[request.param]


def as_rgba(pixels):
    return np.asarray(Image.fromarray(eight_bit(pixels)).convert("RGBA"))


@pytest.mark.parametrize("n_colors", [1, 16, 200])
def test_palette_is_all_used_and_saved_exactly(pixels, n_colors, tmp_path):
    code = image.quantize_colors(pixels, n_colors)
    decoded = code.decode()
    assert (decoded.shape, decoded.dtype) == (pixels.shape, pixels.dtype)
    assert len(np.unique(decoded.reshape(80 * 86, -1), axis=0)) == len(code.codebook) == n_colors
    code.save(tmp_path / "a.png")
    if pixels.dtype == np.uint16 and pixels.max() < 4096:
        np.testing.assert_array_equal(io.read_image(tmp_path / "a.png"), decoded)
    else:
        with Image.open(tmp_path / "a.png") as saved:
            assert saved.mode == "P"
            np.testing.assert_array_equal(saved.convert("RGBA"), as_rgba(decoded))


def test_colors_are_the_nearest_and_beat_median_cut(photo):
    code = image.quantize_colors(photo, 16)
    errors = squared_distances(photo.reshape(-1, 3), code.codebook).min(axis=1)
    psnr = 10 * np.log10(255**2 / (errors.mean() / 3))
    np.testing.assert_allclose(code.distortion(photo), [errors.mean() / 3, errors.mean(), psnr])
    theirs = np.asarray(Image.fromarray(photo).quantize(16).convert("RGB"), float)
    assert errors.sum() < 0.8 * np.square(theirs - photo).sum()


@pytest.mark.parametrize("dither", [False, True])
def test_few_colors_are_kept_exactly(pixels, dither):
    small = pixels[:4, :4]
    code = image.quantize_colors(small, 16, dither=dither)
    np.testing.assert_array_equal(code.decode(), small, strict=True)
    assert code.distortion(small).psnr == np.inf


def test_opaque_alpha_changes_nothing(photo):
    opaque = image.quantize_colors(as_rgba(photo), 16).decode()
    np.testing.assert_array_equal(opaque, as_rgba(image.quantize_colors(photo, 16).decode()))


@pytest.mark.parametrize("dither", [False, True])
def test_few_colors_under_an_alpha_ramp(dither):
    stripes = 255 * np.eye(3, dtype=np.uint8)[np.indices((256, 9))[1] // 3]
    pixels = np.dstack([stripes, np.indices((256, 9))[0].astype(np.uint8)])
    code = image.quantize_colors(pixels, 64, dither=dither)
    assert len(np.unique(code.codes)) == 64
    assert not code.decode()[0, :, 3].any()
    assert abs(code.decode()[1:] - pixels[1:].astype(int)).max() < 10


@pytest.mark.parametrize("dither", [False, True])
def test_opaque_pixels_stay_opaque(photo, dither):
    pixels = np.dstack([photo, (8 * np.indices(photo.shape[:2])[0]).clip(0, 255).astype(np.uint8)])
    code = image.quantize_colors(pixels, 16, dither=dither)
    for decoded in code.decode(), code.apply(pixels, dither).decode():
        np.testing.assert_array_equal(decoded[..., 3] == 255, pixels[..., 3] == 255)


def test_narrow_16_bit_range_keeps_its_levels(photo):
    pixels = 40_000 + photo[..., 0].astype(np.uint16)
    pixels[0, 0] = 0
    assert image.quantize_colors(pixels, 16).distortion(pixels).mse_per_pixel < 30


def test_grey_palette_loads_as_grey(photo, tmp_path):
    (code := image.quantize_colors(photo[..., 0], 8)).save(tmp_path / "a.png")
    np.testing.assert_array_equal(
        image.load(tmp_path / "a.png").decode(), code.decode(), strict=True
    )


def test_dithering_keeps_local_brightness():
    ramp = np.indices((64, 256))[1].astype(np.uint8)
    plain, dithered = (image.quantize_colors(ramp, 4, dither=on).decode() for on in (False, True))
    assert abs(dithered.mean(axis=0) - ramp[0])[40:215].max() < 12
    assert abs(plain.mean(axis=0) - ramp[0])[40:215].max() > 25


@pytest.mark.parametrize("tile", [1, 3, 8, 100])
def test_tile_file_decodes_exactly(pixels, tile, tmp_path):
    code = image.quantize_tiles(pixels, 8, tile)
    if has_alpha(pixels):
        pixels[pixels[..., -1] == 0] = 0
    assert (code.decode().shape, code.decode().dtype) == (pixels.shape, pixels.dtype)
    code.save(tmp_path / "a.tiles")
    np.testing.assert_array_equal(image.load(tmp_path / "a.tiles").decode(), code.decode())
    tiles = image.cut_tiles(pixels, tile)
    distances = squared_distances(tiles, code.codebook.reshape(-1, tiles.shape[1]))
    np.testing.assert_array_equal(code.codes.ravel(), distances.argmin(axis=1))
    np.testing.assert_array_equal(image.join_tiles(tiles, pixels.shape, tile), pixels)


def test_repeated_tiles_are_kept_exactly(photo):
    pixels = np.tile(photo[:8, :12], (3, 3, 1))
    code = image.quantize_tiles(pixels, 50, 4)
    assert len(code.codebook) == 6
    np.testing.assert_array_equal(code.decode(), pixels)


def test_codebook_applies_to_another_image(photo):
    for code in image.quantize_tiles(photo, 8, 4), image.quantize_colors(photo, 8):
        np.testing.assert_array_equal(code.apply(photo[:40, :20]).decode(), code.decode()[:40, :20])
        assert code.apply(photo[..., 0].astype(np.uint16)).decode().shape == photo.shape
        with pytest.raises(ValueError, match="transparency"):
            code.apply(np.dstack([photo, photo[..., 0]]))
    with pytest.raises(ValueError, match="has colour"):
        image.quantize_tiles(photo[..., 0], 2).apply(photo)


def test_version_1_tile_file_still_opens():
    code = image.load(Path(__file__).parent / "fixtures" / "tiles-v1.npz")
    np.testing.assert_array_equal(code.decode(), np.arange(45).reshape(3, 5, 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer"),
        ({"format": "other"}, "something else"),
        ({"size": [10**6, 10**6]}, "do not fit"),
        ({"codes": np.full((10, 11), 9, np.uint8)}, "do not fit"),
        ({}, "not a readable"),
    ],
)
def test_damaged_tile_file_is_named(change, message, photo, tmp_path):
    path = tmp_path / "a.npz"
    image.quantize_tiles(photo, 4).save(path)
    with np.load(path) as archive:
        arrays = dict(archive) | change
    np.savez(path, **arrays)
    path.write_bytes(path.read_bytes()[: None if change else 900])
    with pytest.raises(ValueError, match=f"a.npz.*{message}"):
        image.load(path)


@pytest.mark.parametrize("bad", [np.ones(5), np.ones((2, 2, 5)), np.ones((0, 3)), np.eye(2) / 2])
def test_bad_pixels(bad):
    for quantize in image.quantize_colors, image.quantize_tiles:
        with pytest.raises(ValueError, match="pixels must"):
            quantize(bad, 2)


@pytest.fixture
def folder(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a.png", "a.bmp", "b.png":
        io.write_image(name, photo[:, :80])
    return tmp_path


def test_command_reports_the_real_error_and_size(folder, capsys):
    assert main(["compress", "a.png", "-k", "8", "--tile", "8", "-o", "a.npz"]) == 0
    found = re.search(r"(\S+) per tile, (\S+) per pixel.* (\d+) bytes", capsys.readouterr().out)
    assert main(["decompress", "a.npz", "-o", "back.ppm"]) == 0
    error = np.square(io.read_image("back.ppm") - io.read_image("a.png").astype(float)).mean()
    expected = 192 * error, error, (folder / "a.npz").stat().st_size
    np.testing.assert_allclose(np.array(found.groups(), float), expected, atol=0.006)


def test_several_images_go_on_past_a_bad_one(folder, capsys):
    (folder / "bad.png").write_text("no image")
    assert main(["compress", "b.png", "-k", "4", "-o", "palette.png"]) == 0
    images = ["a.png", "bad.png", "a.bmp", "b.png"]
    assert main(["compress", *images, "--codebook", "palette.png", "-o", "out"]) == 1
    assert "skipped bad.png: not an image" in capsys.readouterr().err
    for name in "a.png.png", "a.bmp.png", "b.png":
        np.testing.assert_array_equal(io.read_image(f"out/{name}"), io.read_image("palette.png"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compress a.png -k 4 -o a.png", "is an input"),
        ("compress a.png -k 4 -o new/../a.png", "is an input"),
        ("compress a.png b.png -k 4 -o .", "is an input"),
        ("compress a.png a.png -k 4 -o out", "would be written to"),
        ("compress a.png b.png -k 4 -o c.png", "need a folder"),
        ("compress a.png -k 300 -o c.png", "holds 256"),
        ("compress a.png -k 4 -o c.jpg", "end it in .png"),
        ("compress a.png -k 4 --tile 4 -o c.png", "end it in .npz"),
        ("compress a.png -k 4 --tile 4 --dither -o c.npz", "--dither"),
        ("compress a.png -k 4 --tile 9999 -o c.npz", "limit"),
        ("decompress absent.npz -o c.png", "No such file"),
        ("decompress a.png -o c.what", "no image format"),
    ],
)
def test_refused_commands_change_nothing(command, message, folder, capsys):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_every_real_image_compresses(data):
    for path in (path for path in data("images").glob("*/*") if path.suffix):
        pixels = io.read_image(path)[:300, :300]
        assert image.quantize_colors(pixels, 64).distortion(pixels).psnr > 20, path
        assert image.quantize_tiles(pixels, 64, 2).distortion(pixels).psnr > 20, path
