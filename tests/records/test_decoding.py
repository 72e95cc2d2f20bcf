import io
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from leukemia_tf import read_image
from leukemia_tf.records import decoding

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
