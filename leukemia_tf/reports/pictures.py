"""Pictures that a tool leaves in its folder, so that the report needs neither images nor model."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from leukemia_tf.catalogue.images import jpeg_bytes
from leukemia_tf.errors import UserError
from leukemia_tf.reports.page import embedded
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.tables import write_json

LONGEST_SIDE = {
    "errors": 1280,
    "explanations": 1280,
    "overlays": 480,
    "augmentation": 1280,
    "fields": 1280,
    "patients": 1280,
    "thumbnails": 128,
}
_FILE = re.compile(r"pictures/[0-9]+\.jpg")


def write_pictures(
    folder: Path, pictures: Iterable[tuple[str, np.ndarray, str]], explanation: str = ""
) -> None:
    """Writes pictures/N.jpg and pictures.json from (section, uint8 RGB, caption).

    `explanation` is the method's, and stands above the pictures that it has drawn into.
    """
    index = []
    for number, (section, pixels, caption) in enumerate(pictures):
        file = f"pictures/{number}.jpg"
        with writing(folder / file) as draft:
            draft.write_bytes(jpeg_bytes(pixels, LONGEST_SIDE[section]))
        legend = explanation if section in ("errors", "explanations") else ""
        index.append({"section": section, "file": file, "caption": caption, "legend": legend})
    write_json(index, folder / "pictures.json")


def read_pictures(run: Run) -> dict[str, list[dict[str, str]]]:
    """Each section's pictures, as {src, caption, legend}."""
    sections: dict[str, list[dict[str, str]]] = {section: [] for section in LONGEST_SIDE}
    for entry in run.optional("pictures.json") or []:
        file = run.path / entry["file"]
        # A stranger's index must not pull other files of this machine into a page.
        inside = _FILE.fullmatch(entry["file"]) and run.path.resolve() in file.resolve().parents
        if not (inside and file.is_file() and entry["section"] in sections):
            raise UserError(f"{run.path / 'pictures.json'}: {entry['file']} is not in this run.")
        src = embedded(file.read_bytes(), "image/jpeg")
        sections[entry["section"]].append({"legend": ""} | entry | {"src": src})
    return sections
