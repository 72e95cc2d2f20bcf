"""The pictures of a report, made while the images and the model are at hand."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from leukemia_tf.experiment.cards import Pictures, cards, thumbnails
from leukemia_tf.experiment.model import Model
from leukemia_tf.framing.frames import Framing
from leukemia_tf.records.feed import image_feed
from leukemia_tf.records.image_set import ImageSet
from leukemia_tf.runs.predictions import verdict
from leukemia_tf.runs.settings import Augmented, Recipe

_ERRORS_SHOWN = 12


def mistakes(
    predictions: pd.DataFrame,
    patients: pd.DataFrame | None,
    images: ImageSet,
    model_of: Callable[[str], Model],
) -> Pictures:
    """A card for each wrong patient, and the worst cells."""

    def pixels_of(rows: pd.DataFrame) -> list[np.ndarray]:
        return images.take(_places(images, rows)).pixels()

    wrong = predictions[predictions["predicted"] != predictions["label"]].drop_duplicates("image")
    worst = wrong.nlargest(_ERRORS_SHOWN, "confidence")
    pictures = thumbnails(worst, pixels_of) + _explained(worst, images, model_of)
    if patients is None:
        return pictures
    return pictures + cards(
        patients[patients["label"] != patients["predicted"]], predictions, pixels_of
    )


def _places(images: ImageSet, rows: pd.DataFrame) -> np.ndarray:
    return pd.Index(images.names).get_indexer(rows["image"])


def _explained(worst: pd.DataFrame, images: ImageSet, model_of: Callable[[str], Model]) -> Pictures:
    """Each by the model of the fold that answered."""
    pictures: dict[int, np.ndarray] = {}
    for fold, rows in worst.groupby("fold"):
        chosen = images.take(_places(images, rows))
        # Bound until the next is loaded, which can then share its backbone.
        model = model_of(fold)
        pictures |= dict(zip(rows.index, model.pictures(chosen), strict=True))
    return [
        ("errors", pictures[index], f"{row['image']}: {row['label']}, {verdict(row)}")
        for index, row in worst.iterrows()
    ]


def augmentation(recipe: Recipe, images: ImageSet) -> Pictures:
    """A sheet with a row an image: its frame, then seven draws of the training's augmentation."""
    if not isinstance(recipe, Augmented):
        return []
    # Mixup blends whole batches, after these.
    names = [name for name in recipe.augment if name not in ("none", "mixup")]
    if not names:
        return []
    rows = np.unique(images.targets, return_index=True)[1][:4]
    feed = image_feed(images, Framing(recipe.image_size, recipe.framing, recipe.finder), names)
    plain = next(iter(feed.batches(rows, len(rows), None)))
    drawn = list(feed.batches(np.tile(rows, 7), len(rows), recipe.seed))
    sheet = np.hstack([np.vstack(column) for column in [plain, *drawn]]).astype(np.uint8)
    caption = f"Left: what the network sees. Right: draws of {', '.join(names)}."
    return [("augmentation", sheet, caption)]
