"""Which images to read and how to split them. Each field is a flag of the tools."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from leukemia_tf.errors import UserError

PAPER_SPLITS = ("kfold", "80/10/10", "oversample_90/10", "80/20", "70/30", "per_class")


def flag(default: Any, text: str, **limits: Any) -> Any:
    """A field with its help text, and its `choices` or its `low` and `high` bounds."""
    return dataclasses.field(default=default, metadata={"help": text, **limits})


def check_flags(settings: Any) -> None:
    """Refuses a dataclass of `flag` fields that holds a value outside a field's limits."""
    for field in dataclasses.fields(settings):
        value, limits = getattr(settings, field.name), field.metadata
        if "choices" in limits:
            chosen = value if isinstance(value, tuple) else (value,)
            if not chosen or not set(chosen) <= set(limits["choices"]):
                raise UserError(
                    f"--{field.name}={','.join(chosen)}: "
                    f"choose from {', '.join(limits['choices'])}."
                )
        if "low" in limits and not value >= limits["low"]:
            raise UserError(f"--{field.name}={value}: must be at least {limits['low']}.")
        if "high" in limits and value > limits["high"]:
            raise UserError(f"--{field.name}={value}: must be at most {limits['high']}.")


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few of a list, for a message: `a, b and 7 more`."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@dataclasses.dataclass(frozen=True)
class DataSpec:
    images: str = flag("", "The folder of images.")
    dataset: str = flag(
        "folder",
        "Its layout, as NAME[/CONFIG]: folder, folder/splits, aml_lmu, cnmc, pbc, all_idb1, "
        "all_idb2, jtsc, cellavision2 or leukemia_scenarios.",
    )
    labels: str = flag(
        "",
        "A CSV, TSV or XLSX sheet with the columns image and label, and optionally patient, "
        "source and split.",
    )
    patient_pattern: str = flag(
        "", "A regular expression on each image's relative path; its first group is the patient."
    )
    skip_bad: bool = flag(
        False, "Leave out and list unreadable images and faulty sheet rows, instead of stopping."
    )
    bit_depth: int = flag(
        0,
        "Bits that the camera filled in 16-bit files, such as 12. 0: as the file says.",
        low=0,
        high=16,
    )
    beam_pipeline_options: str = flag(
        "", "Build the records on a Beam cluster: runner=DataflowRunner,project=..."
    )

    def __post_init__(self) -> None:
        check_flags(self)


@dataclasses.dataclass(frozen=True)
class SplitSpec:
    split: str = flag(
        "cv",
        "cv scores every image out of fold; holdout is one 80/20 split; official is the data "
        "set's own; source leaves out one source at a time; none only fits.",
        choices=("cv", "holdout", "official", "source", "none"),
    )
    folds: int = flag(5, "Folds of --split=cv.", low=2, high=1000)
    split_seed: int = flag(0, "Seeds the split, and nothing else.", low=0)
    protocol: str = flag(
        "grouped",
        "grouped keeps patients and copies on one side; paper splits by image, as published.",
        choices=("grouped", "paper"),
    )
    paper_split: str = flag("kfold", "How --protocol=paper splits.", choices=PAPER_SPLITS)
    train_per_class: int = flag(65, "Training images a class under --paper_split=per_class.", low=2)

    def __post_init__(self) -> None:
        check_flags(self)
