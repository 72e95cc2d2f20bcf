"""Dasariraju et al. 2020: random forests on 16 features of the nucleus and cytoplasm."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.inspection import permutation_importance

from leukemia_tf.errors import UserError
from leukemia_tf.features import morphology
from leukemia_tf.methods import trees
from leukemia_tf.methods.contract import Context, Fit, Scores
from leukemia_tf.methods.measured import MeasuredMethod, stored_arrays
from leukemia_tf.methods.trees import Trees
from leukemia_tf.records.feed import even_sample
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.class_map import named
from leukemia_tf.runs.recipes import CascadeRecipe, ForestRecipe

# Half a tree's vote, so that a class for which no tree voted keeps a finite logit.
_HALF_VOTE = 0.5 / trees.TREES
_SHUFFLES, _MOST_SHUFFLED = 5, 1000
_SCALING = "scaling.npz"


@dataclasses.dataclass(frozen=True)
class Stage:
    """One forest's question. A class's probability is the product over the stages that cover it.

    Attributes:
        answers: for each class, the index of the right answer; -1 where it is not asked.
        tuned: whether it has balanced weights and searched settings, as the paper's second has.
    """

    name: str
    answers: np.ndarray
    tuned: bool

    @property
    def size(self) -> int:
        return int(self.answers.max()) + 1


class MorphologyForest(MeasuredMethod):
    """One forest for all classes."""

    explanation = "The outlines from which the features were measured: cell green, nucleus yellow."
    recipe: ForestRecipe
    feature_names = morphology.NAMES

    def stages(self) -> list[Stage]:
        return [
            Stage(
                "classes",
                np.arange(len(self.classes)),
                tuned=self.recipe.search and len(self.classes) > 2,
            )
        ]

    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        stages = self.stages()
        usable, values = self.learnable(train)
        checks, check_values = self.segmented(validation)
        known = np.ma.masked_invalid(values)
        self.centre, self.spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        self.forests: dict[str, Trees] = {}
        importances, chosen = {}, {}
        for stage in stages:
            targets = stage.answers[usable.targets]
            asked = targets >= 0
            if not asked.any():
                names = ", ".join(np.compress(stage.answers >= 0, self.classes))
                raise UserError(f"Fold {context.fold} has no segmented training cell of {names}.")
            settings: dict[str, Any] = {}
            if stage.tuned:
                groups = usable.groups[asked]
                settings = trees.search(values[asked], targets[asked], groups, context.seed)
            elif self.recipe.balance != "none":
                settings = {"class_weight": "balanced"}
            grown = trees.grow(values[asked], targets[asked], context.seed, **settings)
            self.forests[stage.name] = forest = Trees.of(grown, stage.size)
            chosen[stage.name] = settings

            about = f", {stage.name}" if len(stages) > 1 else ""
            importances[f"Gini{about}"] = self._named(grown.feature_importances_)
            truth = stage.answers[checks.targets]
            if (truth >= 0).any():
                lost = permutation_losses(forest, check_values[truth >= 0], truth[truth >= 0])
                title = f"balanced accuracy lost on inner validation when shuffled{about}"
                importances[title] = self._named(lost)
        unsegmented = len(train) - len(usable)
        return Fit(
            details={"importances": importances, "settings": chosen, "unsegmented": unsegmented}
        )

    def _named(self, values: np.ndarray) -> dict[str, float]:
        return dict(zip(self.feature_names, values.tolist(), strict=True))

    def predict(self, images: Images) -> Scores:
        values, problems = self.measure(images)
        logits = np.zeros((len(images), len(self.classes)), np.float32)
        for stage in self.stages():
            votes = self.forests[stage.name].probabilities(values) + _HALF_VOTE
            chances = votes / votes.sum(axis=1, keepdims=True)
            asked = stage.answers >= 0
            logits[:, asked] += np.log(chances[:, stage.answers[asked]])
        standard = np.nan_to_num((values - self.centre) / np.maximum(self.spread, 1e-6))
        return Scores(logits, standard.astype(np.float32), problems)

    def explain(self, images: Images) -> list[np.ndarray]:
        return [self.outlined(pixels, 240) for pixels in images.pixels()]

    def save(self, folder: Path) -> None:
        np.savez(folder / _SCALING, centre=self.centre, spread=self.spread)
        for name, forest in self.forests.items():
            np.savez_compressed(folder / f"{name}.npz", **vars(forest))

    def load(self, folder: Path) -> None:
        features = len(self.feature_names)
        with stored_arrays(folder / _SCALING) as arrays:
            self.centre, self.spread = (arrays[n].reshape(features) for n in ("centre", "spread"))
        self.forests = {}
        for stage in self.stages():
            with stored_arrays(folder / f"{stage.name}.npz") as arrays:
                self.forests[stage.name] = Trees(**arrays)
                self.forests[stage.name].check(features, stage.size)


class MorphologyCascade(MorphologyForest):
    """Immature or mature, and then which type: P(class) = P(its side) x P(class | its side)."""

    recipe: CascadeRecipe

    def stages(self) -> list[Stage]:
        immature = np.isin(self.classes, named(self.classes, self.recipe.immature))
        if immature.all() or not immature.any():
            share = "all" if immature.all() else "none"
            raise UserError(
                f"--immature={','.join(self.recipe.immature)} names "
                f"{share} of the classes ({', '.join(self.classes)}). "
                "The cascade needs both kinds; morphology_forest takes any classes."
            )
        stages = [Stage("detection", immature.astype(int), tuned=False)]
        for name, side in (("immature_type", immature), ("mature_type", ~immature)):
            if side.sum() > 1:
                stages.append(
                    Stage(name, np.where(side, side.cumsum() - 1, -1), tuned=self.recipe.search)
                )
        return stages


def permutation_losses(forest: Trees, values: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each feature, the mean fall in balanced accuracy when its column is shuffled."""

    def balanced_accuracy(_: object, table: np.ndarray, truth: np.ndarray) -> float:
        right = forest.probabilities(table).argmax(axis=1) == truth
        return np.average(right, weights=1 / np.bincount(truth)[truth])

    rows = even_sample(truth, _MOST_SHUFFLED, 0)
    return permutation_importance(
        DummyClassifier(),  # Only passed on to the scoring, which has the stored trees.
        values[rows],
        truth[rows],
        scoring=balanced_accuracy,
        n_repeats=_SHUFFLES,
        random_state=0,
    ).importances_mean
