"""A lab's own images, in a folder for each class."""

import collections
import contextlib
import re

from leukemia_tf.catalogue import label_sheets
from leukemia_tf.catalogue.columns import open_labels
from leukemia_tf.catalogue.listing import Entry, Listing, Tree
from leukemia_tf.catalogue.names import class_names, refuse_near_twins, split_name
from leukemia_tf.catalogue.patient_paths import patient_of_folder
from leukemia_tf.catalogue.public_sets import CNMC_NAME
from leukemia_tf.catalogue.sheets import WORKBOOK_SUFFIXES
from leukemia_tf.errors import UserError, first_few

_KNOWN_LAYOUTS = {
    CNMC_NAME: "C-NMC, whose file names carry the patient. Use --dataset=cnmc",
    r"Dataset [12]/\d{3}\.png": "JTSC or CellaVision cells beside their masks. Use "
    "--dataset=jtsc or --dataset=cellavision2",
    r"im/Im\d{3}_[01]\.jpg": "ALL-IDB1. Use --dataset=all_idb1",
    r"img/Im\d{3}_[01]\.tif": "ALL-IDB2. Use --dataset=all_idb2",
}
_WRAPPED_LAYOUTS = {"pbc_dataset_normal_dib": "pbc", "aml-cytomorphology": "aml_lmu"}
_CLASS_WORD = re.compile(
    r"phil|cyte|blast|platelet|lymph|leuk|myel|smudge|normal|healthy|control|benign|malignant|"
    r"cancer|positive|negative|mature|(?<![a-z])(?:a[lmp]l|c[lm]l|mds|hem|hbs|case)(?![a-z])",
    re.IGNORECASE,
)
_VERSION_WORD = re.compile(
    r"(?:original|raw|(?:pre)?processed|segmented|augmented|cropped|resized|normali[sz]ed)s?"
    r"(?:[ _-]?(?:images|data))?",
    re.IGNORECASE,
)
_NO_CLASS_WORD = re.compile(
    r"\d|^(?:images?|imgs?|cells|crops|data|jpe?g|png|tiff?)$", re.IGNORECASE
)
_MOST_SHEETS = 20
_FEWEST_SUBFOLDERS = 6


def read_class_folders(tree: Tree, config: str, class_level: int = 0) -> Listing:
    """`<class>/**/image`, or `<split>/<class>/**/image` under the config `splits`.

    A `class_level` says which folder below those is the class, and is taken at its word.
    """
    start = 1 if config == "splits" else 0
    depth = start + max(class_level - 1, 0)
    _refuse_other_layouts(tree, start, class_level)
    paths = {name: name.split("/") for name in tree.images if name not in tree.masks}
    classes = class_names(path[depth] for path in paths.values() if len(path) > depth + 1)
    listing = Listing()
    for name, path in paths.items():
        official = split_name(path[0]) if start else ""
        if len(path) <= depth + 1:
            listing.left_out[name] = "not inside a class folder"
        elif start and not official:
            listing.faults[name] = f"{path[0]} is not named like train, val, test or fold_0"
        elif not classes[path[depth]]:
            listing.left_out[name] = f"unlabelled, in {path[depth]}"
        else:
            # Original/x/1.jpg and Segmented/x/1.jpg are one cell.
            is_version = any(map(_VERSION_WORD.fullmatch, path[start:depth]))
            parent = "/".join(path[depth:]).rpartition(".")[0] if is_version else ""
            listing.entries.append(Entry(name, classes[path[depth]], "", "", official, parent))
    refuse_near_twins(tree.root, "label", (entry.label for entry in listing.entries))
    if not class_level:
        _refuse_unused_sheet(tree, listing)
        _refuse_wrong_level(tree, [paths[entry.file][start:-1] for entry in listing.entries])
    return listing


def join_subfolders(listing: Listing, depth: int) -> None:
    """Where no patient is known, the many sub-folders of the classes may well be patients."""
    below = [entry.file.split("/")[depth + 1 : -1] for entry in listing.entries]
    classes = collections.defaultdict(set)
    for entry, folders in zip(listing.entries, below, strict=True):
        classes[folders[0] if folders else ""].add(entry.label)
    like_ids = all(re.search(r"\d", name) or len(of) == 1 for name, of in classes.items())
    counts = collections.Counter(label for of in classes.values() for label in of)
    if (
        "" in classes
        or len(classes) < _FEWEST_SUBFOLDERS
        or not like_ids
        or min(counts.values()) < 3
    ):
        return
    firsts: dict[str, str] = {}
    for entry, folders in zip(listing.entries, below, strict=True):
        listing.links.append((firsts.setdefault(folders[0], entry.image), entry.image))
    listing.notes.append(
        f"Sub-folders such as {first_few(firsts, 3)} may be patients, so none is divided. If they "
        "are, name them with --patient_pattern; if not, give --patient_pattern=none."
    )


def _refuse_other_layouts(tree: Tree, start: int, class_level: int) -> None:
    """Stops where taking each top folder for a class would train on nonsense."""
    for pattern, layout in _KNOWN_LAYOUTS.items():
        if found := next(tree.matching(pattern), None):
            raise UserError(f"{tree.root}: {found[0]} looks like {layout}.")
    images = tree.images
    tops = sorted({name.split("/")[0] for name in images if "/" in name and not class_level})
    for wrapper, dataset in _WRAPPED_LAYOUTS.items():
        if any(wrapper in top.lower() for top in tops):
            raise UserError(f"{tree.root}: this is a public data set. Use --dataset={dataset}.")
    if not start and (splits := [top for top in tops if split_name(top)]):
        raise UserError(
            f"{tree.root}: folders named {first_few(splits)} are splits, not classes. Use "
            "--dataset=folder/splits, with --split=official to keep them; or give --labels=SHEET."
        )
    stems = collections.Counter(name.rpartition(".")[0] for name in images)
    twins = [name for name in images if name.endswith(".png") and stems[name[:-4]] > 1]
    # A few twins are copies in another format, which the duplicate search deals with.
    if len(twins) > 0.4 * len(images):
        raise UserError(
            f"{tree.root}: {first_few(twins, 3)} look like masks of the images beside them. Move "
            "them out, or name the real images with --labels=SHEET (JTSC and CellaVision: "
            "--dataset=jtsc or --dataset=cellavision2)."
        )


def _refuse_unused_sheet(tree: Tree, listing: Listing) -> None:
    """A sheet among the images that knows other labels than the folders, or their patients."""
    suffixes = (".csv", ".tsv", *WORKBOOK_SUFFIXES)
    sheets = [
        name for name in tree.files if name.lower().endswith(suffixes) and name.count("/") < 2
    ]
    by_folder = {entry.file: entry.label.casefold() for entry in listing.entries}
    for name in sheets[:_MOST_SHEETS]:
        entries, has_patients = [], False
        with contextlib.suppress(UserError):  # Then it is some other table.
            sheet, places = open_labels(tree.root / name, "")
            entries = label_sheets.read_rows(tree, sheet, places, "").entries
            has_patients = "patient" in places
        pairs = {(by_folder.get(entry.file), entry.label) for entry in entries}
        # Other words for the same classes, such as 0 and 1, add nothing.
        same = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
        if entries and (has_patients or not same or None in dict(pairs)):
            raise UserError(
                f"{tree.root}: {name} gives these images labels or patients that their folders do "
                f"not. Use it with --labels={tree.root / name}, or take the top folders for the "
                "classes with --class_level=1."
            )


def _refuse_wrong_level(tree: Tree, paths: list[list[str]]) -> None:
    """`paths` are each image's folders, from the one that would be its class."""
    tops = sorted({path[0] for path in paths})
    patients = [top for top in tops if patient_of_folder(top)]
    versions = [top for top in tops if _VERSION_WORD.fullmatch(top)]
    are_patients = 2 * len(patients) > len(tops)
    if not are_patients and any(map(_CLASS_WORD.search, tops)):
        return
    level, classes = _likely_classes(paths)
    # Segmented beside Band is a kind of neutrophil.
    if not (classes or are_patients or 1 < len(versions) == len(tops)):
        return
    kind = "patients" if are_patients else "versions of the images" if versions else "no classes"
    advice = ["Give the labels with --labels=SHEET, which may have a row for each patient."]
    if classes:
        advice = [f"Level {level} holds {first_few(classes)}: give --class_level={level}."]
        if versions:
            advice.append(f"For one version alone, give --images={tree.root / versions[0]}.")
    raise UserError(
        f"{tree.root}: the folders {first_few(tops, 3)} look like {kind}. {' '.join(advice)} If "
        "they are the classes, give --class_level=1."
    )


def _likely_classes(paths: list[list[str]]) -> tuple[int, list[str]]:
    """A lower level whose names are words that the top folders share."""
    tops = {path[0] for path in paths}
    levels = []
    for depth in range(1, max(map(len, paths), default=0)):
        holders = collections.defaultdict(set)
        for path in paths:
            if len(path) > depth and not (
                _NO_CLASS_WORD.search(path[depth]) or split_name(path[depth])
            ):
                holders[path[depth]].add(path[0])
        shared = sorted(name for name, above in holders.items() if len(above) >= min(len(tops), 2))
        if len(shared) > 1:
            levels.append((any(map(_CLASS_WORD.search, shared)), -depth, shared))
    _, depth, shared = max(levels, default=(False, 0, []))
    return 1 - depth, shared
