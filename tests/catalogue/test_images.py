import io
import json
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from leukemia_tf import UserError, read_image
from leukemia_tf.catalogue.images import decode_image
from leukemia_tf.catalogue.listing import find_images
from tests.lab_files import picture, save, write

CELL = picture("cell")


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


def deep(bits):
    return np.round(CELL / 255 * (2**bits - 1)).astype(np.uint16)


def test_every_real_variant_gives_the_right_pixels_or_names_the_cause(real_images):
    root = real_images("image_variants")
    for name, rule in json.loads((root / "manifest.json").read_text()).items():
        path = root / "files" / name
        if rule["expect"] == "error":
            with pytest.raises(UserError, match=rf"{name}: .*(empty|truncated)"):
                read_image(path)
            continue
        pixels = read_image(path, bit_depth=12 if name.startswith("rgb12in16.") else 0)
        assert pixels.dtype == np.uint8
        error = np.abs(pixels.astype(int) - np.load(root / f"expected/{name}.npy")).mean()
        assert error <= rule["tol"], name


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_as_pillow_applies_it(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    path = save(tmp_path / f"cell.{suffix}", CELL, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes())))
    np.testing.assert_array_equal(read_image(path), upright)


@pytest.mark.parametrize("encode", [tiff, imagecodecs.png_encode])
@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_partly_filled_16_bit_file_needs_its_depth(encode, bits):
    data = encode(deep(bits))
    with pytest.raises(UserError, match="--bit_depth"):
        decode_image(data, "cell")
    np.testing.assert_array_equal(decode_image(data, "cell", bits), CELL)
    with pytest.raises(UserError, match="too high"):
        decode_image(data, "cell", bits - 2)


def test_a_hot_pixel_does_not_pass_for_16_bits():
    values = deep(12)
    values[0, 0] = 65535
    with pytest.raises(UserError, match="--bit_depth"):
        decode_image(tiff(values), "cell")


@pytest.mark.parametrize(
    "data",
    [
        tiff(deep(16)),
        tiff(deep(16), byteorder=">", bigtiff=True, tile=(32, 32), compression="zstd"),
        tiff(np.moveaxis(deep(16), -1, 0), photometric="rgb", planarconfig="separate"),
        tiff(deep(12), bitspersample=12),
        tiff((CELL / 255).astype(np.float32), photometric="rgb"),
        tiff(np.moveaxis(CELL, -1, 0), imagej=True, metadata={"axes": "CYX"}),
        tiff(np.dstack([255 - CELL, 0 * CELL[..., 0]]), photometric="separated"),
    ],
    ids=["16-bit", "tiled", "planar", "packed", "float", "imagej", "cmyk"],
)
def test_microscope_tiffs(data):
    np.testing.assert_array_equal(decode_image(data, "cell"), CELL)


def test_palette_inverted_and_ycbcr_tiffs(tmp_path):
    indexed = Image.fromarray(CELL).quantize(64)
    indexed.save(tmp_path / "palette.tif")
    np.testing.assert_array_equal(read_image(tmp_path / "palette.tif"), indexed.convert("RGB"))
    inverted = tiff(255 - CELL[..., 0], photometric="miniswhite")
    np.testing.assert_array_equal(decode_image(inverted, "cell"), CELL[..., [0, 0, 0]])
    assert np.abs(decode_image(tiff(CELL, compression="jpeg"), "cell") - 1.0 * CELL).mean() < 8


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (tiff(np.moveaxis(CELL, -1, 0), imagej=True, metadata={"axes": "ZYX"}), "stack of 3"),
        (tiff(CELL, photometric="cielab"), "CIELAB"),
        (tiff(CELL.astype(np.int16) - 300, photometric="rgb"), "negative"),
        (b"<html>Not found</html>", "not a JPEG"),
    ],
    ids=["slices", "lab", "signed", "text"],
)
def test_what_has_no_one_reading_is_refused(data, cause):
    with pytest.raises(UserError, match=f"cell.tif: .*{cause}"):
        decode_image(data, "cell.tif")


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_half_copied_file_that_ends_in_zeros_is_refused(tmp_path, suffix):
    data = save(tmp_path / f"cell.{suffix}", CELL).read_bytes()
    with pytest.raises(UserError, match="truncated or damaged"):
        decode_image(data[: len(data) // 2] + bytes(5 * len(data)), "cell")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_the_pixel_limit_is_checked_from_the_header(tmp_path, side):
    png = save(tmp_path / "cell.png", CELL).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    huge_png = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    huge_tiff = io.BytesIO(tiff(CELL))
    with tifffile.TiffFile(huge_tiff) as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages[0].tags[tag].overwrite(side)
    for data in (huge_png, huge_tiff.getvalue()):
        with pytest.raises(UserError, match="limit of 150 megapixels"):
            decode_image(data, "slide")


def test_finding_skips_hidden_files_and_survives_a_loop(tmp_path):
    write(tmp_path, "b/2.PNG", "a/1.png", "a/._1.png", ".cache/3.png", "__MACOSX/a/1.png")
    (tmp_path / "a/Thumbs.db").write_bytes(b"")
    (tmp_path / "a/again").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "a/1.png", tmp_path / "b/2.PNG"]


def test_what_cannot_be_seen_changes_no_pixel():
    rgba = np.dstack([picture(0), np.zeros((72, 80), np.uint8)])
    rgba[:10, :, 3], rgba[10:20, :, 3] = 255, 51
    for kind in ("PNG", "TIFF", "WEBP", "JPEG2000"):
        file = io.BytesIO()
        Image.fromarray(rgba).save(file, kind, lossless=True)
        pixels = decode_image(file.getvalue(), kind)
        assert (pixels[:10] == rgba[:10, :, :3]).all() and (pixels[20:] == 255).all()
        np.testing.assert_allclose(pixels[10:20], 0.2 * rgba[10:20, :, :3] + 204, atol=0.51)
