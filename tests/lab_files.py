"""Folders of small, distinct pictures, for the tests of the data side."""

import zlib

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from leukemia_tf.catalogue import groups, identity
from leukemia_tf.catalogue.catalogue import Catalogue, load_catalogue
from leukemia_tf.catalogue.spec import DataSpec


def picture(seed, height=72, width=80):
    """Smooth colour noise: equal for equal seeds, and unrelated otherwise."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    coarse = rng.integers(30, 226, (height // 6, width // 6, 3), dtype=np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.ascontiguousarray(pixels)).save(path, **options)
    return path


def write(root, *names):
    """A picture of its own for each name."""
    for name in names:
        save(root / name, picture(name))
    return root


def load(root, dataset="folder", **flags):
    return load_catalogue(DataSpec(str(root), dataset, **flags))


def column(catalogue, name):
    return dict(zip(catalogue.table.image, catalogue.table[name], strict=True))


def causes(catalogue):
    return {entry["image"]: entry["cause"] for entry in catalogue.left_out}


def invented(label, borders=None, **columns):
    """A catalogue without files, from its columns."""
    names = [f"{row:06}.png" for row in range(len(label))]
    blank = dict.fromkeys(("patient", "source", "official", "parent"), "")
    sizes = {"width": 64, "height": 64, "format": "PNG"}
    table = pd.DataFrame({"image": names, "hash": names, "label": label} | blank | sizes | columns)
    table["person"] = identity.people(table, ids_per_source=False)
    table["picture"] = groups.connected(len(table), groups.equal_pairs(table.hash))
    table["group"] = groups.split_groups(table)
    borders = np.zeros((len(table), 9)) if borders is None else borders
    marks = np.zeros((len(table), 6))
    looks = None, None, borders, marks
    return Catalogue(DataSpec(), "images", table, *looks, {}, "", [], [], [], table[:0], [])
