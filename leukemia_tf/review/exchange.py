"""Labelled boxes to and from COCO, YOLO, Pascal VOC and QuPath's GeoJSON."""

import io
import itertools
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from leukemia_tf.catalogue.files import find_files
from leukemia_tf.errors import UserError

FORMATS = ("coco", "yolo", "voc", "geojson")
_VOC_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_YOLO_CLASSES = "classes.txt"


class Mark(NamedTuple):
    """`box` is x0, y0, x1, y1: in pixels, or with `relative`, in shares of the image's sides."""

    image: str
    label: str
    box: tuple[float, ...] | None
    relative: bool = False


def write_marks(form: str, marks: list[Mark], sizes: dict[str, tuple[int, int]]) -> bytes:
    """A zip file. `sizes` are each image's width and height."""
    classes, files = sorted({mark.label for mark in marks}), {}
    if form == "coco":
        files["annotations.json"] = _coco(marks, classes, sizes)
    if form == "yolo":
        files[_YOLO_CLASSES] = "\n".join(classes) + "\n"
    stems = [str(PurePosixPath(image).with_suffix("")) for image in sizes]
    for image, own in itertools.groupby(sorted(marks), lambda mark: mark.image):
        # Two images that differ only in their extension keep it.
        stem = str(PurePosixPath(image).with_suffix("")) if len(set(stems)) == len(stems) else image
        if form == "yolo":
            files[f"{stem}.txt"] = "".join(_yolo(mark, classes, sizes[image]) for mark in own)
        elif form == "voc":
            files[f"{stem}.xml"] = _voc(image, list(own), sizes[image])
        elif form == "geojson":
            files[f"{stem}.geojson"] = json.dumps(
                {"type": "FeatureCollection", "features": list(map(_feature, own))}
            )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def read_marks(path: Path) -> list[Mark]:
    """From one file, or a folder of them. All but COCO's are named after their image."""
    root, names = (path, find_files(path)) if path.is_dir() else (path.parent, [path.name])
    marks: list[Mark] = []
    for name in names:
        try:
            marks += _read(root, name)
        except (OSError, ValueError, LookupError, TypeError, ElementTree.ParseError) as error:
            raise UserError(
                f"{root / name}: not COCO, YOLO, VOC or GeoJSON ({error!r})."
            ) from error
    if not marks:
        raise UserError(f"--labels={path} holds no labelled box.")
    return marks


def _read(root: Path, name: str) -> Iterator[Mark]:
    file, (stem, _, suffix) = root / name, name.rpartition(".")
    if suffix == "xml":
        for item in ElementTree.parse(file).findall("object"):
            box = tuple(float(item.findtext(f"bndbox/{corner}", "")) for corner in _VOC_CORNERS)
            yield Mark(stem, item.findtext("name", ""), box)
    elif suffix == "txt" and name != _YOLO_CLASSES:
        classes = (root / _YOLO_CLASSES).read_text(encoding="utf-8-sig").splitlines()
        for index, x, y, width, height in np.array(file.read_text().split(), float).reshape(-1, 5):
            yield Mark(
                stem,
                classes[int(index)],
                (x - width / 2, y - height / 2, x + width / 2, y + height / 2),
                True,
            )
    elif suffix in ("json", "geojson"):
        content = json.loads(file.read_bytes())
        yield from _from_coco(content) if "annotations" in content else _from_geojson(stem, content)


def _from_coco(content: dict) -> Iterator[Mark]:
    images = {image["id"]: image["file_name"] for image in content["images"]}
    classes = {each["id"]: each["name"] for each in content["categories"]}
    for each in content["annotations"]:
        x, y, width, height = each["bbox"]
        yield Mark(
            images[each["image_id"]], classes[each["category_id"]], (x, y, x + width, y + height)
        )


def _from_geojson(image: str, content: dict | list) -> Iterator[Mark]:
    for feature in content if isinstance(content, list) else content["features"]:
        ring = np.array(feature["geometry"]["coordinates"][0], float).reshape(-1, 2)
        label = feature["properties"].get("classification", {}).get("name", "")
        yield Mark(image, label, (*ring.min(axis=0), *ring.max(axis=0)))


def _coco(marks: list[Mark], classes: list[str], sizes: dict[str, tuple[int, int]]) -> str:
    ids = {image: number for number, image in enumerate(sizes, 1)}
    annotations = []
    for number, mark in enumerate(marks, 1):
        x0, y0, x1, y1 = mark.box or ()
        about = {
            "id": number,
            "image_id": ids[mark.image],
            "category_id": classes.index(mark.label) + 1,
        }
        annotations.append(
            about
            | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0), "iscrowd": 0}
        )
    images = [
        {"id": ids[name], "file_name": name, "width": w, "height": h}
        for name, (w, h) in sizes.items()
    ]
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations})


def _yolo(mark: Mark, classes: list[str], size: tuple[int, int]) -> str:
    start, end = np.reshape(mark.box or (), (2, 2)) / size
    return "{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(
        classes.index(mark.label), *(start + end) / 2, *end - start
    )


def _voc(image: str, marks: list[Mark], size: tuple[int, int]) -> str:
    def add(parent: ElementTree.Element, tag: str, **children: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in children.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    root = add(ElementTree.Element(""), "annotation", filename=PurePosixPath(image).name)
    add(root, "size", width=size[0], height=size[1], depth=3)
    for mark in marks:
        add(
            add(root, "object", name=mark.label),
            "bndbox",
            **dict(zip(_VOC_CORNERS, mark.box or (), strict=True)),
        )
    return ElementTree.tostring(root, "unicode")


def _feature(mark: Mark) -> dict:
    x0, y0, x1, y1 = mark.box or ()
    ring = [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]
    properties = {"objectType": "annotation", "classification": {"name": mark.label}}
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": properties,
    }
