"""Every value of --dataset, and the reader behind it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from leukemia_tf.catalogue import all_idb, class_folders, label_sheets, public_sets, scenarios
from leukemia_tf.catalogue.files import image_folder
from leukemia_tf.catalogue.listing import Listing, Tree
from leukemia_tf.catalogue.patient_paths import patients_in, refuse_unmatched
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.errors import UserError, first_few


class EmptyConfig(UserError):
    """The data set is there, but none of its images belongs to the chosen config."""


@dataclasses.dataclass(frozen=True)
class Dataset:
    title: str
    read: Callable[[Tree, str], Listing]
    configs: tuple[str, ...]
    """The first is the default."""
    layout: str
    """For a user whose folder holds none of it."""
    homepage: str = ""
    terms: str = ""


_ALL_IDB = "https://scotti.di.unimi.it/all/"
_ALL_IDB_TERMS = "By signed form from its maintainer; no redistribution"
_ZHENG = "https://github.com/zxaoyou/segmentation_WBC"

DATASETS = {
    "folder": Dataset(
        "A lab's own images",
        class_folders.read_class_folders,
        ("classes", "splits"),
        "Put each class in a folder of its own (<class>/image; <split>/<class>/image for "
        "folder/splits), or give --labels=SHEET.",
    ),
    "aml_lmu": Dataset(
        "AML-Cytomorphology_LMU (Matek et al. 2019)",
        public_sets.read_aml_lmu,
        tuple(public_sets.LMU_LABELS),
        "Its files are named like MYO/MYO_0001.tiff.",
        "https://doi.org/10.7937/tcia.2019.36f5o9ld",
        "CC BY 3.0",
    ),
    "pbc": Dataset(
        "Normal peripheral blood cells (Acevedo et al. 2020)",
        public_sets.read_pbc,
        ("8_classes", "cascade"),
        "Its files are named like basophil/BA_47.jpg.",
        "https://doi.org/10.17632/snkd93bnjr.1",
        "CC BY 4.0",
    ),
    "cnmc": Dataset(
        "C-NMC 2019 (Mourya et al. 2019)",
        public_sets.read_cnmc,
        ("labelled",),
        "Its files are named like fold_0/all/UID_1_1_1_all.bmp.",
        "https://doi.org/10.7937/tcia.2019.dc64i46r",
        "CC BY 3.0",
    ),
    "jtsc": Dataset(
        "White cells from Jiangxi Tecom Science Corporation (Zheng et al. 2018)",
        public_sets.read_jtsc,
        ("5_classes",),
        "Its files are named like 'Dataset 1/001.bmp', with 'Class Labels of Dataset 1.csv'.",
        _ZHENG,
        "GPL-3.0",
    ),
    "cellavision2": Dataset(
        "White cells from the CellaVision blog (Zheng et al. 2018)",
        public_sets.read_cellavision2,
        ("5_classes",),
        "Its files are named like 'Dataset 2/001.bmp', with 'Class Labels of Dataset 2.csv'.",
        _ZHENG,
        "GPL-3.0",
    ),
    "all_idb1": Dataset(
        "ALL-IDB1, whole fields (Labati et al. 2011)",
        all_idb.read_fields,
        ("fields",),
        "Its files are named like im/Im001_1.jpg.",
        _ALL_IDB,
        _ALL_IDB_TERMS,
    ),
    "all_idb2": Dataset(
        "ALL-IDB2, single cells (Labati et al. 2011)",
        all_idb.read_cells,
        ("cells",),
        "Its files are named like img/Im001_1.tif.",
        _ALL_IDB,
        _ALL_IDB_TERMS,
    ),
    "leukemia_scenarios": Dataset(
        "Five scenarios over 18 sources (Claro et al. 2022)",
        scenarios.read_scenario,
        tuple(scenarios.SCENARIOS),
        scenarios.LAYOUT,
        terms="Each source's own",
    ),
}


def parse_dataset(text: str) -> tuple[str, str]:
    """The name and the config that --dataset means."""
    name, _, config = text.lower().partition("/")
    if name not in DATASETS:
        raise UserError(f"--dataset={text}: choose from {', '.join(DATASETS)}.")
    configs = DATASETS[name].configs
    if config and config not in configs:
        raise UserError(f"--dataset={text}: the configs of {name} are {', '.join(configs)}.")
    return name, config or configs[0]


def list_images(spec: DataSpec) -> tuple[Path, Listing]:
    """The folder that `spec` names, and an account of every file in it."""
    name, config = parse_dataset(spec.dataset)
    if not spec.images:
        raise UserError("--images is missing: name the folder of images.")
    root = image_folder(spec.images)
    if spec.labels and name != "folder":
        raise UserError(f"--labels goes with --dataset=folder; {name} brings its own labels.")
    by_folders = name == "folder" and not spec.labels
    if spec.class_level and not by_folders:
        raise UserError(
            "--class_level is for class folders, without --labels or a public data set."
        )
    if spec.patient_column and not spec.labels:
        raise UserError("--patient_column names a column of --labels, which is not given.")

    tree = Tree.of(root)
    if spec.labels:
        listing = label_sheets.read_labelled(tree, spec)
    elif by_folders:
        listing = class_folders.read_class_folders(tree, config, spec.class_level)
    else:
        listing = DATASETS[name].read(tree, config)
    listing.faults |= tree.faults
    if not listing.entries and not listing.faults:
        raise _nothing_found(tree, spec, listing)
    listing.account_for(tree)
    if spec.patient_pattern or name == "folder":
        _name_patients(listing, spec.patient_pattern)
    if by_folders and not (spec.patient_pattern or any(e.patient for e in listing.entries)):
        depth = (config == "splits") + max(spec.class_level - 1, 0)
        class_folders.join_subfolders(listing, depth)
    for entry in listing.entries:
        entry.source = entry.source or ("" if name == "folder" else name)
    return root, listing


def _nothing_found(tree: Tree, spec: DataSpec, listing: Listing) -> UserError:
    name = parse_dataset(spec.dataset)[0]
    dataset, start = DATASETS[name], f"{tree.root}: found no labelled images for {spec.dataset}."
    if others := [f"{file} is {cause}" for file, cause in tree.no_cells.items() if not tree.images]:
        return UserError(f"{start} {first_few(others, 3)}.")
    if spec.labels:
        return UserError(f"{start} No row of {spec.labels} has both an image and a label.")
    if name != "folder" and listing.left_out:
        return EmptyConfig(f"{start} {first_few(sorted(set(listing.left_out.values())), 3)}.")
    source = f" Get it from {dataset.homepage}" if dataset.homepage else ""
    return UserError(f"{start} {dataset.layout}{source}")


def _name_patients(listing: Listing, pattern: str) -> None:
    unnamed = [entry for entry in listing.entries if not entry.patient]
    files = [entry.file for entry in unnamed]
    for entry, patient in zip(unnamed, patients_in(files, pattern), strict=True):
        # A folder that was named as the class is no patient.
        entry.patient = patient if pattern or patient != entry.label else ""
    refuse_unmatched(pattern, files, [entry.patient for entry in listing.entries])
    found = dict.fromkeys(entry.patient for entry in unnamed if entry.patient)
    if found and not pattern:
        listing.notes.append(
            f"Patients are read from names such as {first_few(found, 3)}. --patient_pattern "
            "sets another rule, or none."
        )
    if found and (missed := [entry.file for entry in unnamed if not entry.patient]):
        listing.notes.append(f"No patient is found in {first_few(missed)}.")
