"""audit.json and audit.html: the audit's findings, with the copies shown side by side."""

from pathlib import Path
from typing import Any

import pandas as pd

from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.evaluation.audit import audit
from leukemia_tf.evaluation.shortcuts import CUES
from leukemia_tf.reports.page import data_uri, write_page
from leukemia_tf.runs.tables import write_json

_MOST_SETS = 60
_MOST_IN_A_SET = 6
_MOST_ROWS = 200
_FLAWS = {
    "conflicting_labels": "different labels",
    "duplicates_across_patients": "different patients",
    "duplicates_across_official_splits": "different official splits",
}


def write_audit(catalogue: Catalogue, out: Path) -> Path:
    """Writes both files into the folder `out`, and gives the page's path."""
    result = audit(catalogue)
    write_json(result, Path(out) / "audit.json")
    return write_page(
        "audit.html",
        Path(out) / "audit.html",
        audit=result,
        name=catalogue.root.name,
        cues=CUES,
        sets=_pictured_sets(catalogue, result),
        most_rows=_MOST_ROWS,
    )


def _pictured_sets(catalogue: Catalogue, result: dict[str, Any]) -> list[dict[str, Any]]:
    """The sets of copies that do most harm, then the retakes."""
    table = pd.concat([catalogue.table, catalogue.conflicts]).set_index("image")
    flawed = {text: {images[0] for images in result[key]} for key, text in _FLAWS.items()}
    sets = [
        (images, [text for text, firsts in flawed.items() if images[0] in firsts])
        for images in result["duplicates"]
    ]
    sets.sort(key=lambda found: [text not in found[1] for text in flawed])
    sets += [(pair, ["one cell photographed twice"]) for pair in result["retakes"]]
    return [
        {
            "count": len(images),
            "identical": table.hash[images].nunique() == 1,
            "flaws": flaws,
            "pictures": [
                {"image": image, "src": data_uri(catalogue.read(image), 200), **table.loc[image]}
                for image in images[:_MOST_IN_A_SET]
            ],
        }
        for images, flaws in sets[:_MOST_SETS]
    ]
