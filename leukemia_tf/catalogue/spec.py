"""Which images to read and how to split them. Each field is a flag of the tools."""

import dataclasses

from leukemia_tf.flags import check_flags, flag

PAPER_SPLITS = ("kfold", "80/10/10", "oversample_90/10", "80/20", "70/30", "per_class")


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
        "A CSV, TSV, XLSX, XLS or ODS sheet with a label for each image or for each patient, and "
        "optionally patient, source and split.",
    )
    class_level: int = flag(
        0,
        "Which level of folders holds the classes; 1 is the top. 0: the top, if it looks so.",
        low=0,
    )
    patient_column: str = flag(
        "", "The sheet's column of patients, where its header does not say so; or none."
    )
    patient_pattern: str = flag(
        "",
        "A regular expression on each image's relative path, whose first group is the patient; or "
        "none. Without it, names like Patient_03 are used.",
    )
    ids_per_source: bool = flag(
        False, "Each source or data set numbers its own patients, so its 1 is no other's 1."
    )
    fields: bool = flag(False, "The images are whole fields: find the white cells, and use those.")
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

    def idle(self) -> dict[str, str]:
        """Its settings that its other settings leave without effect, each with who uses it."""
        by_paper = self.protocol == "paper" and self.split in ("cv", "holdout")
        paper_split = self.paper_split if by_paper else "kfold"
        idle = {}
        if not by_paper:
            idle["paper_split"] = "--protocol=paper with --split=cv|holdout"
        if paper_split != "per_class":
            idle["train_per_class"] = "--protocol=paper with --paper_split=per_class"
        if self.split != "cv" or paper_split != "kfold":
            idle["folds"] = "--split=cv, unless --protocol=paper splits in another way"
        return idle
