import json

import numpy as np
import pytest

from leukemia_tf import UserError, read_image
from leukemia_tf.records.decoding import decode, is_decodable
from leukemia_tf.records.encoding import graph_bytes
from tests.lab_files import picture, save


def test_the_graph_sees_the_pixels_of_every_real_variant(real_images):
    root = real_images("image_variants")
    for name, rule in json.loads((root / "manifest.json").read_text()).items():
        if rule["expect"] != "error":
            path = root / "files" / name
            data = graph_bytes(path.read_bytes(), name, 12)
            assert is_decodable(data), name
            np.testing.assert_array_equal(decode(data), read_image(path, 12), name)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_plain_files_pass_through(tmp_path, suffix):
    data = save(tmp_path / f"cell.{suffix}", picture(0)).read_bytes()
    assert graph_bytes(data, "cell") == data


def test_transparency_is_laid_on_white_before_the_graph(tmp_path):
    path = save(tmp_path / "cell.png", np.dstack([picture(0), picture(1)[..., 0]]))
    np.testing.assert_array_equal(decode(graph_bytes(path.read_bytes(), "cell")), read_image(path))


def test_junk_is_refused_by_name():
    with pytest.raises(UserError, match=r"cell\.jpg"):
        graph_bytes(b"\xff\xd8\xffjunk", "cell.jpg")
