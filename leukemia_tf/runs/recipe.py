"""A recipe: every setting that decides what is fitted. Each field is a flag of `train`."""

import dataclasses
from typing import Any

from leukemia_tf.errors import UserError

# The class in leukemia_tf.methods behind each value of --method.
METHODS = {
    "3snet": "three_snet:ThreeSNet",
    "transfer": "transfer:Transfer",
    "multilevel": "multilevel:Multilevel",
    "ensemble": "ensemble:Ensemble",
    "gru_bilstm": "gru_bilstm:GruBiLstm",
    "morphology_forest": "forest:MorphologyForest",
    "morphology_cascade": "forest:MorphologyCascade",
    "glcm": "glcm:GlcmNeighbour",
}
WARPS = ("rotation", "translation", "flip", "zoom", "shear")
LAB_SHIFTS = ("pose", "stain", "optics")


def _flag(default: Any, text: str, **limits: Any) -> Any:
    """A field with its help text, and its `choices` or its `low` and `high` bounds."""
    return dataclasses.field(default=default, metadata={"help": text, **limits})


@dataclasses.dataclass(frozen=True)
class Recipe:
    name: str = _flag("custom", "What reports call this recipe.")
    method: str = _flag("transfer", "The kind of model.", choices=METHODS)
    seed: int = _flag(0, "Seeds weights, shuffling and augmentation, never the split.", low=0)

    image_size: int = _flag(224, "Side of the network's input, in pixels.", low=16, high=2048)
    framing: str = _flag(
        "whole",
        "Show the network the whole image, or the cell at a standard size and stain.",
        choices=("whole", "cell"),
    )
    backbone: str = _flag("densenet121", "A backbone's name, or a keras-hub preset: hf://...")
    weights: str = _flag("imagenet", "The backbone's start: imagenet, none, or a weights file.")
    channels: tuple[str, ...] = _flag(
        ("grey", "lbp", "hog"), "3SNet's branches.", choices=("grey", "lbp", "hog")
    )
    views: int = _flag(1, "Turned and zoomed views averaged for each answer.", low=1, high=8)

    epochs: int = _flag(30, "Passes over the training part, head epochs included.", low=1)
    head_epochs: int = _flag(0, "First epochs in which the backbone stays frozen.", low=0)
    batch_norm: str = _flag(
        "frozen",
        "Whether fine-tuning updates a pretrained backbone's batch norm.",
        choices=("frozen", "trained"),
    )
    batch_size: int = _flag(32, "Images in a training step.", low=2)
    learning_rate: float = _flag(1e-4, "Adam's peak rate.", low=0.0)
    schedule: str = _flag(
        "constant",
        "constant keeps the best epoch on inner validation; cosine warms up, anneals and "
        "keeps the last.",
        choices=("constant", "cosine"),
    )
    label_smoothing: float = _flag(0.0, "Share of the target spread evenly.", low=0.0, high=0.5)
    augment: tuple[str, ...] = _flag(
        ("none",),
        "Training-time transforms; all means the five warps of Claro et al.",
        choices=("none", "all", *WARPS, *LAB_SHIFTS),
    )
    balance: str = _flag(
        "none",
        "How rare classes are evened out, in the training part only.",
        choices=("none", "oversample", "weights"),
    )
    precision: str = _flag(
        "auto",
        "Training precision; auto picks a mixed one where the hardware gains from it.",
        choices=("auto", "float32", "mixed_float16", "mixed_bfloat16"),
    )

    members: tuple[str, ...] = _flag(
        (), "What an ensemble or multilevel model combines: run folders, or BACKBONE+AUGMENT."
    )
    voting: str = _flag("majority", "How an ensemble votes.", choices=("majority", "soft"))
    sequence: str = _flag("pooled", "What the GRU reads as its steps.", choices=("pooled", "rows"))
    head: str = _flag("softmax", "GRU-BiLSTM's classifier.", choices=("softmax", "svm"))

    segmenter: str = _flag(
        "default", "How cells are segmented.", choices=("default", "multiotsu", "entropy")
    )
    immature: tuple[str, ...] = _flag((), "The classes that the cascade counts as immature.")
    distance: str = _flag(
        "canberra",
        "The GLCM classifier's distance.",
        choices=("euclidean", "manhattan", "canberra", "chebyshev"),
    )

    init_from: str = _flag("", "A run whose model is adapted to these images.")
    review_below: float = _flag(
        0.75, "Answers less confident than this are marked for review.", low=0.0, high=1.0
    )
    target_sensitivity: float = _flag(
        0.0,
        "For two classes: the sensitivity that the threshold must reach on inner validation.",
        low=0.0,
        high=1.0,
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            _check(field, getattr(self, field.name))


def _check(field: dataclasses.Field, value: Any) -> None:
    limits = field.metadata
    if "choices" in limits:
        chosen = value if isinstance(value, tuple) else (value,)
        if not chosen or not set(chosen) <= set(limits["choices"]):
            raise UserError(
                f"--{field.name}={','.join(chosen)}: choose from {', '.join(limits['choices'])}."
            )
    if "low" in limits and not value >= limits["low"]:
        raise UserError(f"--{field.name}={value}: must be at least {limits['low']}.")
    if "high" in limits and value > limits["high"]:
        raise UserError(f"--{field.name}={value}: must be at most {limits['high']}.")
