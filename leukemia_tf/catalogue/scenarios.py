"""The five scenarios of Claro et al. (2022), assembled from whichever of 18 sources are present."""

import collections
import dataclasses
import re
from pathlib import Path

from leukemia_tf.catalogue import all_idb, public_sets
from leukemia_tf.catalogue.listing import Entry, Listing, Tree
from leukemia_tf.errors import first_few

CLASSES = ("HBS", "ALL", "AML", "other")
SOURCES = {
    "all_idb1": (59, 49, 0, 0),
    "all_idb1_crops": (0, 510, 0, 0),
    "all_idb2": (130, 130, 0, 0),
    "leukocytes": (149, 0, 0, 0),
    "cellavision": (109, 0, 0, 0),
    "atlas": (0, 25, 40, 23),
    "omid_2014": (154, 0, 0, 0),
    "omid_2015": (0, 0, 27, 0),
    "ash": (0, 0, 96, 0),
    "bloodline": (0, 0, 217, 0),
    "onkodin": (0, 0, 78, 0),
    "cellavision2": (100, 0, 0, 0),
    "jtsc": (300, 0, 0, 0),
    "ufg": (57, 10, 27, 27),
    "sn_am": (0, 30, 0, 0),
    "leukemia_images": (0, 40, 78, 22),
    "midb": (0, 87, 415, 171),
    "lisc": (376, 0, 0, 0),
}
SCENARIOS = {
    "all_aml_hbs_other": {name: name for name in CLASSES},
    "all_aml_hbs": {name: name for name in CLASSES[:3]},
    "leukemia_hbs": dict.fromkeys(CLASSES, "leukemia") | {"HBS": "HBS"},
    "all_hbs": {"ALL": "ALL", "HBS": "HBS"},
    "aml_hbs": {"AML": "AML", "HBS": "HBS"},
}
LAYOUT = (
    "Make one folder for each source that you hold, named from: "
    f"{', '.join(SOURCES)}. Unpack ALL-IDB, JTSC, CellaVision 2 and LISC into theirs as they "
    "come; sort any other into <source>/HBS, ALL, AML or other. "
    "datasets/leukemia_scenarios/README.md says where to get each."
)
_CLASS_FOLDERS = {name.lower(): name for name in CLASSES} | {
    "others": "other",
    "healthy": "HBS",
    "hem": "HBS",
}


def read_scenario(tree: Tree, config: str) -> Listing:
    labels = SCENARIOS[config]
    diseases = set(labels.values()) - {"HBS"}
    listing = Listing(positive_class=diseases.pop() if len(diseases) == 1 else "")
    folders: dict[str, list[str]] = collections.defaultdict(list)
    for name in tree.files:
        if "/" in name:
            folders[_source_name(name.partition("/")[0])].append(name)

    found = {
        source: _read_source(source, Tree(tree.root, files)) for source, files in folders.items()
    }
    if "all_idb1" in found and "all_idb1_crops" not in found:
        found["all_idb1_crops"] = all_idb.read_blasts(Tree(tree.root, folders["all_idb1"]))
    found = {source: part for source, part in found.items() if part.entries or part.faults}
    for source, part in found.items():
        listing.faults |= part.faults
        listing.companions |= part.companions
        listing.notes.append(_found_against_listed(source, part))
        for entry in part.entries:
            if entry.label in labels:
                relabelled = dataclasses.replace(entry, label=labels[entry.label], source=source)
                listing.entries.append(relabelled)
            else:
                listing.left_out[entry.image] = f"{entry.label} is no class of {config}"
    absent = [source for source in SOURCES if source not in found]
    listing.notes.append(
        f"Found {len(SOURCES) - len(absent)} of the {len(SOURCES)} listed sources."
        + (f" Absent: {', '.join(absent)}." if absent else "")
    )
    if missing := sorted(set(labels.values()) - {entry.label for entry in listing.entries}):
        listing.notes.append(f"No source that is present holds {', '.join(missing)}.")
    _link_to_fields(tree.root, listing, found)
    return listing


def _source_name(folder: str) -> str:
    """`ALL-IDB1`, `All_IDB 1` and `all_idb1` are one source. Others keep their folder's name."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name.lower()).removesuffix("s")

    return next((source for source in SOURCES if letters(source) == letters(folder)), folder)


def _read_source(source: str, tree: Tree) -> Listing:
    """The source's native layout where we know it, and class folders for what is left."""
    listing = Listing()
    if source in ("all_idb1", "all_idb2"):
        listing = (all_idb.read_fields if source == "all_idb1" else all_idb.read_cells)(tree)
    elif source in ("jtsc", "cellavision2"):
        cells, listing.companions = public_sets.masked_cells(tree, 1 if source == "jtsc" else 2)
        loose = [name for name in tree.files if re.fullmatch(r"[^/]+/\d+\.bmp", name)]
        listing.entries = [Entry(name, "HBS") for name in [*cells, *loose]]
    elif source == "lisc":
        cells_in_lisc = tree.matching(r"Main.Dataset/[^/]+/(?:[^/]+/)?\d+\.bmp")
        listing.entries = [Entry(name, "HBS") for name, _ in cells_in_lisc]
        listing.companions = {name for name, _ in tree.matching("Ground.Truth.Segmentation/.*")}

    known = listing.companions | {entry.file for entry in listing.entries}
    patients = {
        name: match["patient"].upper() for name, match in tree.matching(public_sets.CNMC_NAME)
    }
    images = tree.images
    masks = {name for name in images if name.endswith(".png")} & {
        name.removesuffix(".bmp") + ".png" for name in images if name.endswith(".bmp")
    }
    listing.companions |= masks
    for name in images:
        inside = (_CLASS_FOLDERS.get(folder.lower()) for folder in name.split("/")[1:-1])
        if name not in masks and name not in known and (label := next(filter(None, inside), None)):
            listing.entries.append(Entry(name, label, patients.get(name, "")))
    return listing


def _found_against_listed(source: str, part: Listing) -> str:
    counts = collections.Counter(entry.label for entry in part.entries)
    if source not in SOURCES:
        found = ", ".join(f"{counts[name]:,} {name}" for name in CLASSES if counts[name])
        return f"{source} (not one of the listed sources): found {found}."
    pairs = zip(CLASSES, SOURCES[source], strict=True)
    found = ", ".join(
        f"{counts[name]:,} of {of} {name}" for name, of in pairs if of or counts[name]
    )
    return f"{source}: found {found} listed."


def _link_to_fields(root: Path, listing: Listing, found: dict[str, Listing]) -> None:
    """Cells cut from ALL-IDB1 do not name their field, so each is searched for in the fields."""
    parts = [found[source] for source in ("all_idb2", "all_idb1_crops") if source in found]
    cells = [entry.file for part in parts for entry in part.entries if not entry.parent]
    if not cells or "all_idb1" not in found:
        return
    located = all_idb.locate(root, cells, [entry.file for entry in found["all_idb1"].entries])
    listing.links += [(cell, field) for cell in cells for field in located[cell]]
    lost = [cell for cell in cells if not located[cell]]
    listing.notes.append(
        f"{len(cells) - len(lost):,} of {len(cells):,} ALL-IDB cells were located in ALL-IDB1's "
        "fields, and share their split groups."
        + (f" Not located: {first_few(lost, 3)}." if lost else "")
    )
