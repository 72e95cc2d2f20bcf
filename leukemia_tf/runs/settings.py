"""Groups of settings that several methods share. Each field is a flag of `train`."""

import dataclasses
from pathlib import Path
from typing import ClassVar

from leukemia_tf.flags import check_flags, flag, shown_path

WARPS = ("rotation", "translation", "flip", "zoom", "shear")
LAB_SHIFTS = ("pose", "smear", "optics", "stain")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What every method takes. A subclass adds one method's settings, and says what it can do."""

    # Its class in leukemia_tf.methods, as module:Class.
    implementation: ClassVar[str] = ""
    exports: ClassVar[bool] = True
    calibrates_out_of_fold: ClassVar[bool] = False

    name: str = flag("custom", "What reports call this recipe.")
    method: str = flag("", "The kind of model.")
    seed: int = flag(0, "Seeds weights, sampling and augmentation, never the split.", low=0)
    finder: str = flag(
        "learned",
        "What finds the cell. The thresholds are those of runs of format 1.",
        choices=("learned", "thresholds"),
    )
    review_below: float = flag(
        0.75, "Answers less confident than this are marked for review.", low=0.0, high=1.0
    )
    target_sensitivity: float = flag(
        0.0,
        "For two classes: the sensitivity that the threshold must reach inside the training part.",
        low=0.0,
        high=1.0,
    )

    def __post_init__(self) -> None:
        check_flags(self)

    def model(self) -> str:
        """What follows "The model was" in a methods paragraph."""
        raise NotImplementedError

    def fitting(self) -> str:
        """The sentences on how it was fitted."""
        return ""

    def idle(self) -> dict[str, str]:
        """Those of its settings that others leave without effect, each with what it is for."""
        return {}

    def backbones(self) -> list[tuple[str, int, str]]:
        """The (backbone, image size, weights) that a fit will load."""
        return []


@dataclasses.dataclass(frozen=True)
class Framed(Recipe):
    image_size: int = flag(224, "Side of the network's input, in pixels.", low=16, high=2048)
    framing: str = flag(
        "whole",
        "Show the network the whole image, its middle, or the cell alone in a standard stain.",
        choices=("whole", "centre", "cell"),
    )
    views: int = flag(1, "Turned and mirrored views averaged for each answer.", low=1, high=8)

    def frames(self) -> str:
        text = f"at {self.image_size} px"
        if self.framing == "cell":
            text += ", with each image framed on its cell in a standard stain"
        if self.framing == "centre":
            text += ", on the middle of each image"
        if self.views > 1:
            text += f", averaged over {self.views} turned and mirrored views"
        return text


@dataclasses.dataclass(frozen=True)
class Trained(Framed):
    views_below: float = flag(
        1.0,
        "Further views only where the first gives its class less than this against the runner-up.",
        low=0.5,
        high=1.0,
    )
    epochs: int = flag(30, "Passes over the training part, head epochs included.", low=1)
    batch_size: int = flag(32, "Images in a training step, over all devices.", low=2)
    learning_rate: float = flag(1e-4, "Adam's peak rate.", low=0.0)
    schedule: str = flag(
        "constant",
        "constant keeps the best epoch on inner validation; cosine warms up, anneals and "
        "keeps the last.",
        choices=("constant", "cosine"),
    )
    label_smoothing: float = flag(0.0, "Share of the target spread evenly.", low=0.0, high=0.5)
    balance: str = flag(
        "none",
        "How rare classes are evened out, in the training part only.",
        choices=("none", "oversample", "weights"),
    )
    precision: str = flag(
        "auto",
        "Training precision; auto picks a mixed one where the hardware gains from it.",
        choices=("auto", "float32", "mixed_float16", "mixed_bfloat16"),
    )
    strategy: str = flag(
        "default",
        "Train on one device, on all of this machine's, or on the cluster in TF_CONFIG.",
        choices=("default", "mirrored", "multi_worker"),
    )

    def idle(self) -> dict[str, str]:
        return {} if self.views > 1 else {"views_below": "more --views than one"}

    def frames(self) -> str:
        is_sparing = self.views > 1 and self.views_below < 1
        return super().frames() + (" where the first left doubt" if is_sparing else "")

    def fitting(self) -> str:
        epochs = "1 epoch" if self.epochs == 1 else f"{self.epochs} epochs"
        smoothing = f", label smoothing {self.label_smoothing}" if self.label_smoothing else ""
        schedule = {
            "cosine": "with warm-up and cosine decay",
            "constant": "keeping the epoch with the lowest validation loss",
        }
        balance = {
            "none": "",
            "oversample": " Rare classes were oversampled in the training part.",
            "weights": " The loss was weighted by class.",
        }
        return (
            f"It was trained with Adam for {epochs} (rate {self.learning_rate:g}, batches of "
            f"{self.batch_size}{smoothing}, seed {self.seed}), {schedule[self.schedule]}."
            + balance[self.balance]
        )


@dataclasses.dataclass(frozen=True)
class Augmented(Trained):
    augment: tuple[str, ...] = flag(
        ("none",),
        "Training-time transforms; all means the five warps of Claro et al.",
        choices=("none", "all", *WARPS, *LAB_SHIFTS, "mixup"),
    )

    def fitting(self) -> str:
        return f"{super().fitting()} Augmentation: {', '.join(self.augment)}."


@dataclasses.dataclass(frozen=True)
class Adaptable(Recipe):
    init_from: str = flag("", "A run whose model is adapted to these images.")


@dataclasses.dataclass(frozen=True)
class Weights(Recipe):
    weights: str = flag(
        "imagenet",
        "The backbone's start: imagenet, none, a file, or a folder from `leukemia-tf weights`.",
    )


@dataclasses.dataclass(frozen=True)
class Pretrained(Framed, Weights):
    backbone: str = flag("densenet121", "A backbone's name, or a keras-hub preset: hf://...")

    def start(self) -> str:
        known = {"none": "random weights", "imagenet": "its pretrained weights"}
        start = known.get(self.weights, f"the weights in {shown_path(self.weights)}")
        return f"{self.backbone}, from {start}, {self.frames()}"

    def backbones(self) -> list[tuple[str, int, str]]:
        return [(self.backbone, self.image_size, self.weights)]


@dataclasses.dataclass(frozen=True)
class FineTuned(Trained):
    head_epochs: int = flag(0, "First epochs in which the backbone stays frozen.", low=0)
    batch_norm: str = flag(
        "frozen",
        "Whether fine-tuning updates a pretrained backbone's batch norm.",
        choices=("frozen", "trained"),
    )


@dataclasses.dataclass(frozen=True)
class Combined(FineTuned, Weights):
    """Members that are not run folders are trained first, with these settings."""

    members: tuple[str, ...] = flag(
        (), "What an ensemble or multilevel model combines: run folders, or BACKBONE+AUGMENT."
    )

    def to_train(self) -> list[str]:
        return [
            name for name in self.members if "+" in name and not Path(name).expanduser().is_dir()
        ]

    def passed_on(self) -> list[str]:
        """The settings that its members are trained with."""
        shared = ["image_size", "framing", "weights", "epochs", "batch_size", "balance"]
        return [*shared, "precision", "strategy", "head_epochs", "batch_norm"]

    def idle(self) -> dict[str, str]:
        unused = [] if self.to_train() else self.passed_on()
        return super().idle() | dict.fromkeys(unused, "members written as BACKBONE+AUGMENT")

    def backbones(self) -> list[tuple[str, int, str]]:
        return [(name.split("+")[0], self.image_size, self.weights) for name in self.to_train()]

    def listed(self) -> str:
        views = f", averaged over {self.views} views" if self.views > 1 else ""
        return ", ".join(map(shown_path, self.members)) + views


@dataclasses.dataclass(frozen=True)
class Segmented(Recipe):
    exports: ClassVar[bool] = False

    segmenter: str = flag(
        "default", "How cells are segmented.", choices=("default", "stain", "multiotsu", "entropy")
    )
