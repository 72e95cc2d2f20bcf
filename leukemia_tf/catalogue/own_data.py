"""A lab's own images: class folders, or any tree with a sheet of labels."""

import collections
import re
import unicodedata
from pathlib import Path, PurePosixPath

from leukemia_tf.catalogue.listing import Entry, Listing, Tree
from leukemia_tf.catalogue.public_sets import CNMC_NAME
from leukemia_tf.catalogue.sheets import read_sheet
from leukemia_tf.catalogue.spec import some
from leukemia_tf.errors import UserError

_COLUMNS = {
    "image": ("image", "image_path", "image_name", "image_file", "file", "file_name", "file_path",
              "path", "image_id", "images"),
    "label": ("label", "class", "class_label", "diagnosis", "labels"),
    "patient": ("patient", "patient_id", "subject", "subject_id", "case", "case_id", "patients"),
    "source": ("source", "lab", "site"),
    "official": ("split",),
}  # fmt: skip
_SPLIT_NAME = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<validation>val(?:id(?:ation)?)?|dev)|(?P<test>test(?:ing)?))"
    r"(?:[ _-]?(?:set|data|images))?|fold[ _-]?(?P<fold>\d+)",
    re.IGNORECASE,
)
_NO_PATIENT = frozenset({"n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"})
_KNOWN_LAYOUTS = {
    CNMC_NAME: "C-NMC, whose file names carry the patient. Use --dataset=cnmc",
    r"Dataset [12]/\d{3}\.png": "JTSC or CellaVision cells beside their masks. Use "
    "--dataset=jtsc or --dataset=cellavision2",
    r"im/Im\d{3}_[01]\.jpg": "ALL-IDB1. Use --dataset=all_idb1",
    r"img/Im\d{3}_[01]\.tif": "ALL-IDB2. Use --dataset=all_idb2",
}
_WRAPPED_LAYOUTS = {"pbc_dataset_normal_dib": "pbc", "aml-cytomorphology": "aml_lmu"}


def read_class_folders(tree: Tree, config: str) -> Listing:
    """`<class>/**/image`, or `<split>/<class>/**/image` under the config `splits`."""
    depth = 1 if config == "splits" else 0
    _refuse_other_layouts(tree, depth)
    listing = Listing()
    for name in tree.images:
        folders = name.split("/")[:-1]
        official = _split_name(folders[0]) if depth and folders else ""
        if len(folders) <= depth:
            listing.left_out[name] = "not inside a class folder"
        elif depth and not official:
            listing.left_out[name] = "not inside a folder named like train, test or fold_0"
        else:
            listing.entries.append(Entry(name, _composed(folders[depth]), official=official))
    _refuse_near_twins(tree.root, listing, "label")
    return listing


def _split_name(text: str) -> str:
    match = _SPLIT_NAME.fullmatch(text)
    if not match:
        return ""
    return f"fold_{match['fold']}" if match["fold"] else str(match.lastgroup)


def _refuse_other_layouts(tree: Tree, depth: int) -> None:
    """Stops where taking each top folder for a class would train on nonsense."""
    for pattern, layout in _KNOWN_LAYOUTS.items():
        if found := next(tree.matching(pattern), None):
            raise UserError(f"{tree.root}: {found[0]} looks like {layout}.")
    images = tree.images
    tops = sorted({name.split("/")[0] for name in images if "/" in name})
    for wrapper, dataset in _WRAPPED_LAYOUTS.items():
        if any(wrapper in top.lower() for top in tops):
            raise UserError(f"{tree.root}: this is a public data set. Use --dataset={dataset}.")
    if not depth and (splits := [top for top in tops if _split_name(top)]):
        raise UserError(
            f"{tree.root}: folders named {some(splits)} are splits, not classes. Use "
            "--dataset=folder/splits, with --split=official to keep them; or give --labels=SHEET."
        )
    if masks := _masks(images):
        raise UserError(
            f"{tree.root}: {some(masks, 3)} look like masks of the images beside them. Move them "
            "out, or name the real images with --labels=SHEET (JTSC and CellaVision: "
            "--dataset=jtsc or --dataset=cellavision2)."
        )


def _masks(images: list[str]) -> list[str]:
    """Images named after another, with a word like `mask` or as a PNG beside it."""
    marker = re.compile(r"(?:^|(?<=/))masks?/|[_ .-](?:mask|seg|gt)(?=\.\w+$)", re.IGNORECASE)
    marked = [name for name in images if marker.search(name)]
    names = {PurePosixPath(name).stem for name in set(images) - set(marked)} if marked else set()
    named = [name for name in marked if PurePosixPath(marker.sub("", name)).stem in names]
    stems = collections.Counter(name.rpartition(".")[0] for name in images)
    twins = [name for name in images if name.endswith(".png") and stems[name[:-4]] > 1]
    # A few twins are copies in another format, which the duplicate search deals with.
    return twins if len(twins) > 0.4 * len(images) else named


def read_labelled(tree: Tree, sheet: Path) -> Listing:
    """The images that a sheet names. Each row and each image ends up used or explained."""
    rows = read_sheet(sheet, _COLUMNS, required=("image", "label"))
    finder = _Finder(tree)
    listing = Listing(companions={name for name in tree.files if name.endswith(sheet.name)})
    first: dict[str, tuple[int, Entry]] = {}
    for number, row in rows:
        written, where = row.pop("image"), f"{sheet.name}, row {number}"
        files = finder.find(written)
        if len(files) != 1:
            cause = f"fits {some(files)}; give more of its path" if files else "is no image file"
            listing.faults[written or where] = f"{where}: '{written}' {cause} below {tree.root}"
            continue
        entry = _entry(files[0], row, f"{sheet}, row {number}")
        earlier, twin = first.setdefault(entry.file, (number, entry))
        if twin != entry:
            listing.faults[entry.file] = f"{sheet.name}: rows {earlier} and {number} disagree"
        elif not entry.label:
            listing.left_out[entry.file] = f"{where}: no label"

    excluded = listing.faults.keys() | listing.left_out.keys()
    listing.entries = [entry for _, entry in first.values() if entry.file not in excluded]
    listing.left_out |= {name: f"not in {sheet.name}" for name in tree.images if name not in first}
    for column in ("label", "patient", "source"):
        _refuse_near_twins(sheet, listing, column)
    columns = ", ".join(["image", *(rows[0][1] if rows else ())]).replace("official", "split")
    listing.notes.append(
        f"{sheet.name}: its {len(rows):,} rows give labels to {len(listing.entries):,} of the "
        f"{len(tree.images):,} images. Columns read: {columns}."
    )
    return listing


def _entry(file: str, row: dict[str, str], where: str) -> Entry:
    label, patient, source, split = (
        _composed(" ".join(row.get(key, "").split()))
        for key in ("label", "patient", "source", "official")
    )
    if split and not _split_name(split):
        raise UserError(f"{where}: the split '{split}' is not train, validation, test or fold_N.")
    patient = "" if patient.lower() in _NO_PATIENT else patient
    return Entry(file, label, patient, source, _split_name(split))


def _refuse_near_twins(where: Path, listing: Listing, column: str) -> None:
    """`ALL` and `all` would be two classes, and `p1` and `P1` would leak a patient."""
    spellings: dict[str, str] = {}
    for value in sorted({getattr(entry, column) for entry in listing.entries}):
        plain = unicodedata.normalize("NFKC", value).casefold().strip(". ")
        other = spellings.setdefault(plain, value)
        if other != value:
            raise UserError(
                f"{where}: the {column}s '{other}' and '{value}' are nearly the same. Spell them "
                "alike if they are one, or rename one."
            )


def _composed(text: str) -> str:
    """macOS stores é as two characters and a spreadsheet as one."""
    return unicodedata.normalize("NFC", text)


class _Finder:
    """Finds the file that a sheet means by a name, a partial path or another machine's path."""

    def __init__(self, tree: Tree) -> None:
        self._by_name: dict[str, list[str]] = collections.defaultdict(list)
        self._by_path: dict[str, list[str]] = collections.defaultdict(list)
        self._exact = set(tree.images)
        for file in tree.images:
            path = _composed(file).casefold()
            for form in (path, path.rpartition(".")[0]):
                self._by_path[form].append(file)
                for ending in self._endings(form):
                    self._by_name[ending].append(file)

    @staticmethod
    def _endings(path: str) -> list[str]:
        parts = [part for part in path.split("/") if part not in ("", ".")]
        return ["/".join(parts[start:]) for start in range(len(parts))]

    def find(self, written: str) -> list[str]:
        """The files that fit best: one, if the sheet is clear."""
        path = written.replace("\\", "/")
        if path in self._exact:
            return [path]
        endings = self._endings(_composed(path).casefold())
        if not endings:
            return []
        # The whole of one path must end the other: `b/1.jpg` never stands for `a/1.jpg`.
        whole = self._by_path.get(endings[0]) or self._by_name.get(endings[0])
        return whole or next((self._by_path[end] for end in endings if end in self._by_path), [])
