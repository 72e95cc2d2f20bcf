"""A lab's own images, with a sheet of labels that has a row for each image or for each patient."""

import collections
import contextlib
from pathlib import Path

from leukemia_tf.catalogue import columns
from leukemia_tf.catalogue.crops import Box
from leukemia_tf.catalogue.identity import id_keys, is_missing, is_no_patient
from leukemia_tf.catalogue.listing import Entry, Listing, Tree
from leukemia_tf.catalogue.names import class_names, composed, refuse_near_twins, split_name
from leukemia_tf.catalogue.patient_paths import patients_in, refuse_unmatched
from leukemia_tf.catalogue.sheets import Sheet
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.errors import UserError, first_few

# A row's number, its image as written, and what it says of that image or of its patient.
_Row = tuple[int, str, Entry]


def read_labelled(tree: Tree, spec: DataSpec) -> Listing:
    """The images that a sheet names. Each row and each image ends up used or explained."""
    path = Path(spec.labels).expanduser()
    sheet, places = columns.open_labels(path, spec.patient_column)
    listing = read_rows(tree, sheet, places, spec.patient_pattern)
    files = [entry.file for entry in listing.entries]
    if "patient" in places:
        _refuse_unfilled(sheet, places["patient"])
    elif not (spec.patient_column or spec.patient_pattern or any(patients_in(files, ""))):
        columns.refuse_unused_ids(sheet, places)
    for column in ("label", "source"):
        refuse_near_twins(path, column, (getattr(entry, column) for entry in listing.entries))
    listing.companions |= {name for name in tree.files if name.endswith(path.name)}
    listing.notes.append(
        f"{path.name}: its {len(sheet.rows):,} rows give labels to {len(set(files)):,} of the "
        f"{len(tree.images):,} images. {columns.describe(sheet, places)}"
    )
    return listing


def read_rows(tree: Tree, sheet: Sheet, places: dict[str, int], pattern: str) -> Listing:
    rows = _rows(sheet, places)
    if "image" in places:
        return _by_image(tree, sheet.path.name, rows)
    return _by_patient(tree, sheet.path, rows, pattern)


def _rows(sheet: Sheet, places: dict[str, int]) -> list[_Row]:
    def tidy(row: dict[str, str], key: str) -> str:
        return composed(" ".join(row.get(key, "").split()))

    keyed = sheet.keyed(places)
    classes = class_names(tidy(row, "label") for _, row in keyed)
    rows = []
    for number, row in keyed:
        patient, source, split = (tidy(row, key) for key in ("patient", "source", "split"))
        if not is_missing(split) and not split_name(split):
            raise UserError(
                f"{sheet.path}, row {number}: the split '{split}' is not train, validation, test "
                "or fold_N."
            )
        patient, source = ("" if is_no_patient(text) else text for text in (patient, source))
        said = Entry("", classes[tidy(row, "label")], patient, source, split_name(split))
        said.box = _box(row, f"{sheet.path}, row {number}")
        rows.append((number, row.get("image", ""), said))
    return rows


def _box(row: dict[str, str], where: str) -> Box | None:
    texts = [row.get(corner, "") for corner in ("x0", "y0", "x1", "y1")]
    if not any(texts):
        return None
    with contextlib.suppress(ValueError, OverflowError):
        x0, y0, x1, y1 = (max(round(float(text.replace(",", "."))), 0) for text in texts)
        if min(x1 - x0, y1 - y0) >= 2:
            return Box(x0, y0, x1, y1, of_cell=True)
    raise UserError(f"{where}: x0, y0, x1, y1 are {', '.join(texts)}, which is no box in pixels.")


def _by_image(tree: Tree, sheet: str, rows: list[_Row]) -> Listing:
    finder, listing = Finder(tree), Listing()
    first: dict[str, tuple[int, Entry]] = {}
    for number, written, entry in rows:
        where, files = f"{sheet}, row {number}", finder.find(written)
        if len(files) != 1:
            cause = (
                f"fits {first_few(files)}; give more of its path"
                if files
                else "is no image file below --images"
            )
            name = written.replace("\\", "/").rpartition("/")[2]
            key = name if name and name not in listing.faults else where
            listing.faults[key] = f"{where}: '{_without_root(written)}' {cause}"
            continue
        entry.file, entry.parent = files[0], files[0] if entry.box else ""
        earlier, twin = first.setdefault(entry.image, (number, entry))
        if twin != entry:
            listing.faults[entry.image] = f"{sheet}: rows {earlier} and {number} disagree"
        elif not entry.label:
            listing.left_out[entry.image] = f"{where}: no label"
    excluded = listing.faults.keys() | listing.left_out.keys()
    listing.entries = [entry for _, entry in first.values() if entry.image not in excluded]
    listing.companions = {entry.file for _, entry in first.values()}
    for name in tree.images:
        if name not in listing.companions:
            listing.left_out[name] = tree.masks.get(name, f"not in {sheet}")
    return listing


def _without_root(written: str) -> str:
    """Causes go into reports, which show no absolute path."""
    parts = written.replace("\\", "/").split("/")
    return (
        "/".join(["...", *parts[1:][-2:]])
        if len(parts) > 1 and parts[0][-1:] in ("", ":")
        else written
    )


def _by_patient(tree: Tree, sheet: Path, rows: list[_Row], pattern: str) -> Listing:
    namesakes = collections.defaultdict(list)
    for row in rows:
        for key in dict.fromkeys(id_keys(row[2].patient)):
            namesakes[key].append(row)

    def rows_of(patient: str) -> list[_Row]:
        found = [row for key in id_keys(patient) for row in namesakes.get(key, ())]
        return [row for row in found if row[2].patient == composed(patient)] or found

    images = [name for name in tree.images if name not in tree.masks]
    patients = patients_in(images, pattern)
    refuse_unmatched(pattern, images, patients)
    if not pattern:
        # One level for all, or a folder `1` inside an unlisted patient's would be patient 1.
        folders = [name.split("/")[:-1] for name in images]
        levels = [
            [path[depth] if depth < len(path) else "" for path in folders]
            for depth in range(max(map(len, folders), default=0))
        ]
        if not any(map(rows_of, set(patients))):
            patients = max(
                [*levels, patients], key=lambda ids: sum(bool(rows_of(i)) for i in set(ids))
            )
    if images and rows and not any(map(rows_of, set(patients))):
        raise UserError(
            f"{sheet} has no image column, and none of its patients, such as "
            f"'{rows[0][2].patient}', is found in a path such as {images[0]}. Put each patient's "
            "images in a folder named by the id, or give --patient_pattern."
        )

    listing, used = Listing(), set()
    for image, patient in zip(images, patients, strict=True):
        found = rows_of(patient)
        used |= {number for number, _, _ in found}
        if not found:
            whose = f"patient {patient} is not" if patient else "it is of no patient"
            listing.left_out[image] = f"{whose} in {sheet.name}"
        elif len({(said.label, said.official) for _, _, said in found}) > 1:
            numbers = first_few(sorted({number for number, _, _ in found}))
            listing.faults[image] = f"{sheet.name}: rows {numbers} disagree on patient {patient}"
        elif not (said := found[0][2]).label:
            listing.left_out[image] = f"{sheet.name}, row {found[0][0]}: no label"
        else:
            listing.entries.append(
                Entry(image, said.label, said.patient, said.source, said.official)
            )
    if unused := [said.patient or f"row {n}" for n, _, said in rows if n not in used]:
        listing.notes.append(f"{sheet.name}: no image was found for {first_few(unused, 10)}.")
    return listing


def _refuse_unfilled(sheet: Sheet, place: int) -> None:
    """Merged cells, once saved as CSV or ODS, leave an id in its first row alone."""
    cells = sheet.column(place)
    ids = [cell for cell in cells if cell]
    if len(ids) > 1 and cells[0] and len(set(ids)) == len(ids) <= len(cells) / 2 and not cells[1]:
        raise UserError(
            f"{sheet.path}: '{sheet.header[place]}' gives each patient once, with empty cells "
            f"below, as in row {sheet.rows[1][0]}. Fill the ids down, and write 'unknown' where "
            "there is none."
        )


class Finder:
    """Finds the file that a sheet means by a name, a partial path or another machine's path."""

    def __init__(self, tree: Tree) -> None:
        self._by_name: dict[str, list[str]] = collections.defaultdict(list)
        self._by_path: dict[str, list[str]] = collections.defaultdict(list)
        self._exact = set(tree.images)
        for file in tree.images:
            path = composed(file).casefold()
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
        endings = self._endings(composed(path).casefold())
        if not endings:
            return []
        # The whole of one path must end the other: `b/1.jpg` never stands for `a/1.jpg`.
        whole = self._by_path.get(endings[0]) or self._by_name.get(endings[0])
        return whole or next((self._by_path[end] for end in endings if end in self._by_path), [])
