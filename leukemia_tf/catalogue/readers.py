"""Every value of --dataset, and the reader behind it."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from leukemia_tf.catalogue import own_data, public_sets
from leukemia_tf.catalogue.images import find_files
from leukemia_tf.catalogue.listing import Listing, Tree, patient_of
from leukemia_tf.catalogue.spec import DataSpec, some
from leukemia_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Dataset:
    read: Callable[[Tree, str], Listing]
    configs: tuple[str, ...]
    """The first is the default."""
    layout: str
    """Where to get it and how it is laid out, for a user whose folder holds none of it."""


DATASETS = {
    "folder": Dataset(
        own_data.read_class_folders,
        ("classes", "splits"),
        "Put each class in a folder of its own (<class>/image; <split>/<class>/image for "
        "folder/splits), or give --labels=SHEET.",
    ),
    "aml_lmu": Dataset(
        public_sets.read_aml_lmu,
        tuple(public_sets.LMU_LABELS),
        "Expected files like MYO/MYO_0001.tiff, from https://doi.org/10.7937/tcia.2019.36f5o9ld.",
    ),
    "pbc": Dataset(
        public_sets.read_pbc,
        ("8_classes", "cascade"),
        "Expected files like basophil/BA_47.jpg, from https://doi.org/10.1016/j.dib.2020.105474.",
    ),
    "cnmc": Dataset(
        public_sets.read_cnmc,
        ("labelled",),
        "Expected files like fold_0/all/UID_1_1_1_all.bmp, from "
        "https://doi.org/10.7937/tcia.2019.dc64i46r.",
    ),
    "jtsc": Dataset(
        public_sets.read_jtsc,
        ("5_classes",),
        "Expected 'Dataset 1/001.bmp' and 'Class Labels of Dataset 1.csv', from "
        "https://doi.org/10.1016/j.micron.2018.01.010.",
    ),
    "cellavision2": Dataset(
        public_sets.read_cellavision2,
        ("5_classes",),
        "Expected 'Dataset 2/001.bmp' and 'Class Labels of Dataset 2.csv', from "
        "https://doi.org/10.1016/j.micron.2018.01.010.",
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
    root = Path(spec.images).expanduser().absolute()
    if not root.is_dir():
        raise UserError(f"--images={spec.images}: no such folder.")
    if spec.labels and name != "folder":
        raise UserError(f"--labels goes with --dataset=folder; {name} brings its own labels.")

    tree = Tree(root, find_files(root))
    if spec.labels:
        listing = own_data.read_labelled(tree, Path(spec.labels).expanduser())
    else:
        listing = DATASETS[name].read(tree, config)
    if not listing.entries and not listing.faults:
        advice = f"{spec.labels} labels none." if spec.labels else DATASETS[name].layout
        raise UserError(f"{root}: found no labelled images for --dataset={spec.dataset}. {advice}")
    listing.account_for(tree)
    if spec.patient_pattern:
        _name_patients(listing, spec.patient_pattern)
    for entry in listing.entries:
        entry.source = entry.source or ("" if name == "folder" else name)
    return root, listing


def _name_patients(listing: Listing, pattern: str) -> None:
    unnamed = [entry for entry in listing.entries if not entry.patient]
    for entry in unnamed:
        entry.patient = patient_of(pattern, entry.file)
    missed = [entry.file for entry in unnamed if not entry.patient]
    if missed and len(missed) == len(listing.entries):
        raise UserError(f"--patient_pattern={pattern} matches no image path, such as {missed[0]}.")
    if missed:
        listing.notes.append(f"--patient_pattern finds no patient in {some(missed)}.")
