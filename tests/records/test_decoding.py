import io
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from leukemia_tf import UserError, read_image
from leukemia_tf.catalogue.images import decode_image
from leukemia_tf.records import decoding
from leukemia_tf.records.encoding import graph_bytes
from tests.lab_files import picture

SPEC = [tf.TensorSpec((), tf.string)]
decode = tf.function(decoding.decode, input_signature=SPEC)
is_decodable = tf.function(decoding.is_decodable, input_signature=SPEC)
PIXELS = np.random.default_rng(0).integers(0, 256, (21, 34, 3), dtype=np.uint8)


def saved(kind, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, kind, **options)
    return file.getvalue()


def by_pillow(data):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[271], tags[274] = "camera", orientation
    return tags


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_is_turned_upright_as_pillow_does(orientation, endian):
    data = saved("JPEG", exif=exif(orientation, endian))
    assert is_decodable(data)
    np.testing.assert_array_equal(decode(data), by_pillow(data))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "L"), ("BMP", "RGB"), *(("PNG", mode) for mode in ("RGB", "RGBA", "P", "L", "LA"))],
)
def test_listed_encodings_give_pillows_pixels(kind, mode):
    data = saved(kind, mode)
    assert is_decodable(data)
    np.testing.assert_array_equal(decode(data), by_pillow(data))


def test_other_encodings_are_refused():
    others = [saved("TIFF"), saved("JPEG", "CMYK"), saved("BMP", "P"), saved("WEBP"), saved("GIF")]
    others += [saved("PNG", exif=exif(6)), b"", b"BM", b"\xff\xd8\xff", b"text"]
    assert not any(is_decodable(data) for data in others)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
def test_a_file_cut_anywhere_is_refused(kind):
    data = saved(kind)
    assert not any(is_decodable(data[:end]) for end in range(0, len(data), 37))


def test_no_real_variant_is_decoded_differently_from_training(real_images):
    root = real_images("image_variants")
    taken = [
        path
        for path in (
            root / "files" / name for name in json.loads((root / "manifest.json").read_text())
        )
        if is_decodable(path.read_bytes())
    ]
    assert len(taken) >= 12
    for path in taken:
        np.testing.assert_array_equal(
            decode(path.read_bytes()), read_image(path), err_msg=path.name
        )


def test_the_graph_lays_a_clear_png_on_white_as_python_does():
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 50, 4), np.uint8)).save(
        file, "PNG"
    )
    np.testing.assert_array_equal(decode(file.getvalue()), decode_image(file.getvalue(), ""))


def test_no_damaged_jpeg_that_passes_the_check_fails_in_the_graph():
    random, file, refused = np.random.default_rng(0), io.BytesIO(), 0
    Image.fromarray(picture(0, 120, 120)).save(file, "JPEG")
    for _ in range(150):
        data = bytearray(file.getvalue())
        start = random.integers(650, len(data) - 12)
        data[start : start + 4] = [255, *random.integers(1, 256, 3)]
        try:
            expected = decode_image(bytes(data), "")
        except UserError:
            refused += 1
            continue
        np.testing.assert_array_equal(decode(graph_bytes(bytes(data), "")), expected)
    assert refused > 50
