"""A recipe: every setting that decides what is fitted. Each field is a flag of `train`."""

import dataclasses

from leukemia_tf.flags import check_flags, flag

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
LAB_SHIFTS = ("pose", "smear", "optics", "stain")


@dataclasses.dataclass(frozen=True)
class Recipe:
    name: str = flag("custom", "What reports call this recipe.")
    method: str = flag("transfer", "The kind of model.", choices=METHODS)
    seed: int = flag(0, "Seeds weights, shuffling and augmentation, never the split.", low=0)

    image_size: int = flag(224, "Side of the network's input, in pixels.", low=16, high=2048)
    framing: str = flag(
        "whole",
        "Show the network the whole image, or the cell at a standard size and stain.",
        choices=("whole", "cell"),
    )
    backbone: str = flag("densenet121", "A backbone's name, or a keras-hub preset: hf://...")
    weights: str = flag("imagenet", "The backbone's start: imagenet, none, or a weights file.")
    channels: tuple[str, ...] = flag(
        ("grey", "lbp", "hog"), "3SNet's branches.", choices=("grey", "lbp", "hog")
    )
    views: int = flag(1, "Turned and mirrored views averaged for each answer.", low=1, high=8)

    epochs: int = flag(30, "Passes over the training part, head epochs included.", low=1)
    head_epochs: int = flag(0, "First epochs in which the backbone stays frozen.", low=0)
    batch_norm: str = flag(
        "frozen",
        "Whether fine-tuning updates a pretrained backbone's batch norm.",
        choices=("frozen", "trained"),
    )
    batch_size: int = flag(32, "Images in a training step.", low=2)
    learning_rate: float = flag(1e-4, "Adam's peak rate.", low=0.0)
    schedule: str = flag(
        "constant",
        "constant keeps the best epoch on inner validation; cosine warms up, anneals and "
        "keeps the last.",
        choices=("constant", "cosine"),
    )
    label_smoothing: float = flag(0.0, "Share of the target spread evenly.", low=0.0, high=0.5)
    augment: tuple[str, ...] = flag(
        ("none",),
        "Training-time transforms; all means the five warps of Claro et al.",
        choices=("none", "all", *WARPS, *LAB_SHIFTS, "mixup"),
    )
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

    members: tuple[str, ...] = flag(
        (), "What an ensemble or multilevel model combines: run folders, or BACKBONE+AUGMENT."
    )
    voting: str = flag("majority", "How an ensemble votes.", choices=("majority", "soft"))
    sequence: str = flag("pooled", "What the GRU reads as its steps.", choices=("pooled", "rows"))
    head: str = flag("softmax", "GRU-BiLSTM's classifier.", choices=("softmax", "svm"))

    segmenter: str = flag(
        "default", "How cells are segmented.", choices=("default", "multiotsu", "entropy")
    )
    immature: tuple[str, ...] = flag((), "The classes that the cascade counts as immature.")
    distance: str = flag(
        "canberra",
        "The GLCM classifier's distance.",
        choices=("euclidean", "manhattan", "canberra", "chebyshev"),
    )

    init_from: str = flag("", "A run whose model is adapted to these images.")
    review_below: float = flag(
        0.75, "Answers less confident than this are marked for review.", low=0.0, high=1.0
    )
    target_sensitivity: float = flag(
        0.0,
        "For two classes: the sensitivity that the threshold must reach on inner validation.",
        low=0.0,
        high=1.0,
    )

    def __post_init__(self) -> None:
        check_flags(self)
