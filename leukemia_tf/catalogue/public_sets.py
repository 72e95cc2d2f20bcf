"""Readers for the public data sets of single cells."""

from pathlib import Path

from leukemia_tf.cache import digest
from leukemia_tf.catalogue.listing import Entry, Listing, Tree
from leukemia_tf.catalogue.sheets import read_sheet

_SUFFIX = r"\.(?:tiff?|jpe?g|png|bmp)"

_LMU_MATURE = ("BAS", "EOS", "LYA", "LYT", "MON", "NGB", "NGS")
_LMU_TYPED = ("EBO", "MOB", "MYO", "PMO")
_LMU_UNTYPED = ("MMZ", "MYB", "PMB")
_LMU_CLASSES = (*_LMU_MATURE, *_LMU_TYPED, *_LMU_UNTYPED, "KSC")
LMU_LABELS = {
    "15_classes": {name: name for name in _LMU_CLASSES},
    "immature_mature": dict.fromkeys(_LMU_MATURE, "mature")
    | dict.fromkeys(_LMU_TYPED + _LMU_UNTYPED, "immature"),
    "immature_types": {name: name for name in _LMU_TYPED},
    "cascade": dict.fromkeys(_LMU_MATURE, "mature")
    | {name: name for name in _LMU_TYPED}
    | dict.fromkeys(_LMU_UNTYPED, "other_immature"),
}

# As Dasariraju et al. sample them: at most so many myeloblasts, and mature cells of any type.
LMU_LABELS["sampled_immature_mature"] = dict.fromkeys(_LMU_MATURE, "mature") | dict.fromkeys(
    _LMU_TYPED, "immature"
)
LMU_LABELS["sampled_immature_types"] = LMU_LABELS["immature_types"]
_LMU_SAMPLES = {("MYO",): 500, _LMU_MATURE: 600}

_PBC_MATURE = ("basophil", "eosinophil", "lymphocyte", "monocyte", "neutrophil")
_PBC_CLASSES = (*_PBC_MATURE, "erythroblast", "ig", "platelet")
_PBC_CASCADE = dict.fromkeys(_PBC_MATURE, "mature") | {
    name: name for name in ("erythroblast", "PMY", "MY", "MMY")
}

CNMC_NAME = rf"UID_(?P<patient>H?\d+)_\d+_\d+_(?P<label>all|hem){_SUFFIX}"
_WHITE_CELLS = dict(
    zip("12345", ("neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil"), strict=True)
)


def read_aml_lmu(tree: Tree, config: str) -> Listing:
    listing = Listing(positive_class="immature" if config.endswith("immature_mature") else "")
    labels = LMU_LABELS[config]
    pattern = rf"({'|'.join(_LMU_CLASSES)})/\1_\d+{_SUFFIX}"
    kinds = {name: match[1].upper() for name, match in tree.matching(pattern)}
    beyond = _beyond_samples(kinds) if config.startswith("sampled") else set()
    for name, kind in kinds.items():
        if kind in labels and name in beyond:
            listing.left_out[name] = "not in the sample"
        elif kind in labels:
            listing.entries.append(Entry(name, labels[kind]))
        else:
            listing.left_out[name] = f"{kind} is no class of aml_lmu/{config}"
    listing.companions = {name for name, _ in tree.matching(r"annotations.dat|abbreviations.txt")}
    listing.count_against("aml_lmu", 18_365)
    return listing


def _beyond_samples(kinds: dict[str, str]) -> set[str]:
    """Drawn by a digest of each file's name, so that any copy of the data gives one sample."""
    shuffled = sorted(kinds, key=lambda name: digest(Path(name).stem.upper()))
    return {
        name
        for sampled, most in _LMU_SAMPLES.items()
        for name in [each for each in shuffled if kinds[each] in sampled][most:]
    }


def read_pbc(tree: Tree, config: str) -> Listing:
    listing = Listing()
    for name, match in tree.matching(rf"({'|'.join(_PBC_CLASSES)})/([a-z]+)_\d+{_SUFFIX}"):
        kind = match[1].lower()
        finer = match[2].upper() if kind == "ig" else kind
        if label := (_PBC_CASCADE.get(finer) if config == "cascade" else kind):
            listing.entries.append(Entry(name, label))
        else:
            listing.left_out[name] = f"{finer} is no class of pbc/cascade"
    listing.count_against("pbc", 17_092)
    return listing


def read_cnmc(tree: Tree, config: str) -> Listing:
    """The three training folds, and the preliminary test set as the split `test`."""
    listing = Listing(positive_class="all")
    for name, match in tree.matching(rf"(?:(?P<fold>fold_\d)/(?:all|hem)/)?{CNMC_NAME}"):
        # h3 and H3 are one person; 11 and H11 are two.
        patient, fold = match["patient"].upper(), (match["fold"] or "train").lower()
        listing.entries.append(Entry(name, match["label"].lower(), patient, official=fold))

    originals = {}
    for sheet, _ in tree.matching(r"[^/]*prelim[^/]*\.csv"):
        listing.companions.add(sheet)
        columns = {"original": ("patient_id",), "name": ("new_names",), "label": ("labels",)}
        for _, row in read_sheet(tree.root / sheet, columns):
            originals[row["name"].lower()] = row
    for name, match in tree.matching(r"[^/]*(prelim|final)[^/]*/(\d+\.bmp)"):
        if match[1].lower() == "final":
            listing.left_out[name] = "the final test set has no labels"
            continue
        row = originals.get(match[2].lower(), {})
        label = {"1": "all", "0": "hem"}.get(row.get("label", ""))
        subject = row.get("original", "").upper().split("_")[1:2]
        if label and subject:
            listing.entries.append(Entry(name, label, subject[0], official="test"))
        else:
            listing.faults[name] = "no label in C-NMC_test_prelim_phase_data_labels.csv"
    listing.count_against("cnmc", 15_114)
    return listing


def read_jtsc(tree: Tree, config: str) -> Listing:
    return _read_masked_cells(tree, "jtsc", number=1, listed=300)


def read_cellavision2(tree: Tree, config: str) -> Listing:
    return _read_masked_cells(tree, "cellavision2", number=2, listed=100)


def masked_cells(tree: Tree, number: int) -> tuple[dict[str, int], set[str]]:
    """The cells of Zheng's `Dataset <number>` with their ids, and the files that go with them."""
    cells = {name: int(match[1]) for name, match in tree.matching(rf"Dataset.{number}/(\d+)\.bmp")}
    companions = tree.matching(r"Dataset.[12]/\d+\.(?:png|bmp)|Class.Labels.of.Dataset.[12]\.csv")
    return cells, {name for name, _ in companions if name not in cells}


def _read_masked_cells(tree: Tree, dataset: str, number: int, listed: int) -> Listing:
    cells, companions = masked_cells(tree, number)
    listing = Listing(companions=companions)
    sheet = f"Class Labels of Dataset {number}.csv"
    inside = [tree.root / name for name, _ in tree.matching(sheet.replace(" ", "."))]
    labels = {}
    for path in filter(lambda path: path.is_file(), [tree.root.parent / sheet, *inside]):
        columns = {"id": ("image_id",), "label": ("class_label", "class")}
        for _, row in read_sheet(path, columns):
            labels[row["id"].lstrip("0")] = _WHITE_CELLS.get(row["label"])
    for name, cell in cells.items():
        if label := labels.get(str(cell)):
            listing.entries.append(Entry(name, label))
        else:
            listing.faults[name] = f"no class from 1 to 5 in '{sheet}'"
    listing.count_against(dataset, listed)
    return listing
