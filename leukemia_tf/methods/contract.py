"""What the experiment loop asks of every method."""

from __future__ import annotations

import abc
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.settings import Recipe

if TYPE_CHECKING:
    from leukemia_tf.serving.graph import ServingModel


@dataclasses.dataclass(frozen=True)
class Scores:
    """A method's raw answer for n images.

    Attributes:
        logits: (n, classes) finite log-probabilities, up to a constant for each row.
        embedding: (n, d) finite features; the decision stage finds unfamiliar inputs with them.
        problems: (n,) why an image could not be handled, or "". Such rows' numbers are ignored.
    """

    logits: np.ndarray
    embedding: np.ndarray
    problems: np.ndarray


@dataclasses.dataclass(frozen=True)
class Member:
    """A model that another run fitted on this very fold."""

    name: str
    method: Method
    history: list[dict[str, float]]


@dataclasses.dataclass(frozen=True)
class Context:
    """What a fit may use beside its images.

    Attributes:
        seed: derived from `--seed` and the fold.
        folder: the fold's own folder, for checkpoints and logs.
        members: the models that an ensemble or a multilevel network combines.
        start: the method that `--init_from` names, and `start_decision` its decision stage.
        reported: whether the report shows this fit's details.
    """

    fold: str
    seed: int
    folder: Path
    protocol: str = "grouped"
    members: tuple[Member, ...] = ()
    start: Method | None = None
    start_decision: Any = None
    reported: bool = False


@dataclasses.dataclass(frozen=True)
class Fit:
    """What a fit has to report.

    Attributes:
        history: a row an epoch: epoch, loss, accuracy, val_loss, val_accuracy.
        details: JSON values. The report charts `importances`: {chart: {feature: value}}.
        held_out: from a method that learned from the validation part too: out-of-fold scores of
            the training images, and then of the validation images.
    """

    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    held_out: Scores | None = None


class Method(abc.ABC):
    """A classifier. A new instance is made for each fold, and for each load."""

    # Under the explanation pictures in reports.
    explanation = ""

    def __init__(self, recipe: Recipe, classes: tuple[str, ...]) -> None:
        self.recipe = recipe
        self.classes = classes

    @abc.abstractmethod
    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        """Learns from `train`; `validation` is for stopping and tuning. Either may lack a class."""

    @abc.abstractmethod
    def predict(self, images: Images) -> Scores:
        """Scores the images in float32, in their order."""

    @abc.abstractmethod
    def save(self, folder: Path) -> None:
        """Writes the model into an existing, empty folder, without pickle."""

    @abc.abstractmethod
    def load(self, folder: Path) -> None:
        """Reads what `save` wrote, and runs no code from it."""

    @property
    def centres_cells(self) -> bool:
        """Whether it finds the cell wherever that lies in the image."""
        return True

    def serving_model(self) -> ServingModel | None:
        """The graph to export, or None if the method needs Python."""
        return None

    def explain(self, images: Images) -> list[np.ndarray] | None:
        """A uint8 RGB picture for each image that shows what the answer rests on."""
        return None
