"""The table of methods: each one's own settings, its description and what it can do."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from leukemia_tf.errors import UserError
from leukemia_tf.flags import flag, from_flags
from leukemia_tf.runs.settings import (
    Adaptable,
    Augmented,
    Combined,
    FineTuned,
    Pretrained,
    Recipe,
    Segmented,
    Trained,
)


@dataclasses.dataclass(frozen=True)
class AutoRecipe(Pretrained):
    implementation: ClassVar[str] = "auto:Auto"
    calibrates_out_of_fold: ClassVar[bool] = True

    backbone: str = flag("hf://facebook/dinov2-small", "")
    framing: str = flag("auto", "", choices=("auto", "whole", "centre", "cell"))
    fine_tune: str = flag(
        "auto",
        "Whether a fine-tuned ResNet joins the frozen backbone; auto: where it should gain.",
        choices=("auto", "never", "always"),
    )

    def model(self) -> str:
        return f"a shrunk linear discriminant on the frozen features of {self.start()}"

    def backbones(self) -> list[tuple[str, int, str]]:
        """Several, between commas, are candidates."""
        return [(name, self.image_size, self.weights) for name in self.backbone.split(",")]


@dataclasses.dataclass(frozen=True)
class AdaptedRecipe(Adaptable):
    implementation: ClassVar[str] = "adapted:Adapted"
    calibrates_out_of_fold: ClassVar[bool] = True

    def model(self) -> str:
        return "another run's, with a linear correction on its embedding, shrunk toward none"


@dataclasses.dataclass(frozen=True)
class ThreeSNetRecipe(Augmented, Adaptable):
    implementation: ClassVar[str] = "three_snet:ThreeSNet"

    channels: tuple[str, ...] = flag(
        ("grey", "lbp", "hog"), "3SNet's branches.", choices=("grey", "lbp", "hog")
    )

    def model(self) -> str:
        channels = ", ".join(self.channels)
        return f"3SNet (Yadav et al. 2023) on the {channels} images {self.frames()}"


@dataclasses.dataclass(frozen=True)
class TransferRecipe(Augmented, FineTuned, Pretrained, Adaptable):
    implementation: ClassVar[str] = "transfer:Transfer"

    def model(self) -> str:
        return f"the backbone {self.start()}"

    def fitting(self) -> str:
        frozen = min(self.head_epochs, self.epochs - 1) if self.weights != "none" else 0
        return super().fitting() + (
            f" The first {frozen} left the backbone frozen." if frozen else ""
        )

    def backbones(self) -> list[tuple[str, int, str]]:
        return [] if self.init_from else super().backbones()


@dataclasses.dataclass(frozen=True)
class MultilevelRecipe(Combined):
    implementation: ClassVar[str] = "multilevel:Multilevel"

    head_epochs: int = flag(3, "", low=0)

    def model(self) -> str:
        return (
            "a multilevel network (Claro et al. 2022): a dense classifier on the joined feature "
            f"maps of {self.listed()}"
        )

    def idle(self) -> dict[str, str]:
        of_its_head = {field.name for field in dataclasses.fields(Trained)} - {
            "image_size",
            "framing",
        }
        return {name: when for name, when in super().idle().items() if name not in of_its_head}


@dataclasses.dataclass(frozen=True)
class EnsembleRecipe(Combined):
    implementation: ClassVar[str] = "ensemble:Ensemble"

    voting: str = flag("majority", "How an ensemble votes.", choices=("majority", "soft"))

    def model(self) -> str:
        return f"an ensemble (Claro et al. 2022) of {self.listed()}, with {self.voting} voting"

    def fitting(self) -> str:
        return super().fitting().replace("It was", "Each member was") if self.to_train() else ""

    def passed_on(self) -> list[str]:
        return [*super().passed_on(), "learning_rate", "schedule", "label_smoothing"]


@dataclasses.dataclass(frozen=True)
class GruBiLstmRecipe(Trained, Pretrained):
    implementation: ClassVar[str] = "gru_bilstm:GruBiLstm"

    sequence: str = flag("pooled", "What the GRU reads as its steps.", choices=("pooled", "rows"))
    head: str = flag("softmax", "GRU-BiLSTM's classifier.", choices=("softmax", "svm"))

    def model(self) -> str:
        return (
            f"a GRU and two BiLSTMs (Mohammed et al. 2023), with the {self.head} head, on the "
            f"frozen features of {self.start()}"
        )


@dataclasses.dataclass(frozen=True)
class ForestRecipe(Segmented):
    implementation: ClassVar[str] = "forest:MorphologyForest"

    balance: str = flag("none", "", choices=("none", "oversample", "weights"))
    search: bool = flag(
        True, "Give a forest of three or more types balanced weights and searched settings."
    )

    def model(self) -> str:
        return (
            f"a random forest on shape and colour features (Dasariraju et al. 2020), after the "
            f"{self.segmenter} segmenter"
        )


@dataclasses.dataclass(frozen=True)
class CascadeRecipe(ForestRecipe):
    implementation: ClassVar[str] = "forest:MorphologyCascade"

    immature: tuple[str, ...] = flag((), "The classes that the cascade counts as immature.")

    def model(self) -> str:
        return super().model().replace("a random forest", "a cascade of two random forests")


@dataclasses.dataclass(frozen=True)
class GlcmRecipe(Segmented):
    implementation: ClassVar[str] = "glcm:GlcmNeighbour"

    distance: str = flag(
        "canberra",
        "The GLCM classifier's distance.",
        choices=("euclidean", "manhattan", "canberra", "chebyshev"),
    )

    def model(self) -> str:
        return (
            f"a nearest neighbour by {self.distance} distance on GLCM texture features, after the "
            f"{self.segmenter} segmenter"
        )


METHODS: dict[str, type[Recipe]] = {
    "auto": AutoRecipe,
    "adapted": AdaptedRecipe,
    "transfer": TransferRecipe,
    "3snet": ThreeSNetRecipe,
    "multilevel": MultilevelRecipe,
    "ensemble": EnsembleRecipe,
    "gru_bilstm": GruBiLstmRecipe,
    "morphology_forest": ForestRecipe,
    "morphology_cascade": CascadeRecipe,
    "glcm": GlcmRecipe,
}


def recipe_of(flags: Mapping[str, Any]) -> Recipe:
    """The recipe of the method that `flags` name. Other methods' flags are passed over."""
    if (method := str(flags.get("method"))) not in METHODS:
        raise UserError(f"--method={method}: choose from {', '.join(METHODS)}.")
    return from_flags(METHODS[method], flags)


def as_stored(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Format 1 knew one finder, and did not name it."""
    return {"finder": "thresholds", **flags}


def users() -> dict[str, list[str]]:
    """The methods that take each flag."""
    found: dict[str, list[str]] = {}
    for method, settings in METHODS.items():
        for field in dataclasses.fields(settings):
            found.setdefault(field.name, []).append(method)
    return found


def idle_flags(recipe: Recipe) -> dict[str, str]:
    """Every method's flag that does nothing in this recipe, with who uses it."""
    others = {name: methods for name, methods in users().items() if recipe.method not in methods}
    return {k: f"--method={'|'.join(methods)}" for k, methods in others.items()} | recipe.idle()
