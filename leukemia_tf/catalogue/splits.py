"""Which images train, validate and test each fold. A split depends on the data and its seed."""

import dataclasses

import numpy as np
import pandas as pd

from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.catalogue.dealing import deal
from leukemia_tf.catalogue.spec import SplitSpec
from leukemia_tf.errors import UserError, first_few

VALIDATION_SHARE = 0.12
_HOLDOUT_SHARE = 0.2
_PAPER_TEST_SHARES = {"80/10/10": 0.1, "oversample_90/10": 0.1, "80/20": 0.2, "70/30": 0.3}
_PARTS = ("train", "validation", "test")
_NOTHING = np.zeros(0, int)


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """Rows of the catalogue's table. The fold `final` has no test part."""

    name: str
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def make_folds(catalogue: Catalogue, spec: SplitSpec) -> list[Fold]:
    """The folds to fit, in order. The last one's model is the run's model."""
    splitter = _Splitter(catalogue, spec)
    if spec.split == "none":
        return [splitter.final()]
    if spec.split == "official":
        return [splitter.official()]
    if spec.split == "source":
        return [*splitter.by_source(), splitter.final()]
    if spec.protocol == "paper" and spec.paper_split == "per_class":
        return [splitter.per_class()]
    if spec.protocol == "paper" and spec.paper_split != "kfold":
        validation = 1 / 9 if spec.paper_split == "80/10/10" else VALIDATION_SHARE
        if spec.paper_split == "oversample_90/10":
            splitter.oversample()
        return [splitter.holdout(_PAPER_TEST_SHARES[spec.paper_split], validation)]
    if spec.split == "holdout":
        return [splitter.holdout(_HOLDOUT_SHARE, VALIDATION_SHARE)]
    return [*splitter.cross_validation(), splitter.final()]


class _Splitter:
    """Works on examples, which are the table's rows until `oversample` repeats some."""

    def __init__(self, catalogue: Catalogue, spec: SplitSpec) -> None:
        self.table, self.root, self.spec = catalogue.table, catalogue.root, spec
        self.rows = np.arange(len(self.table))
        self.labels = pd.factorize(self.table.label, sort=True)[0]
        self.groups = self.rows if spec.protocol == "paper" else pd.factorize(self.table.group)[0]
        self.rng = np.random.default_rng(spec.split_seed)

    def oversample(self) -> None:
        counts = np.bincount(self.labels)
        drawn = [
            np.resize(self.rng.permutation(self.rows[self.labels == label]), counts.max())
            for label in range(len(counts))
        ]
        self.rows = np.sort(np.concatenate(drawn))
        self.labels, self.groups = self.labels[self.rows], np.arange(len(self.rows))

    def final(self) -> Fold:
        return self._fold("final", _NOTHING)

    def holdout(self, test_share: float, validation_share: float) -> Fold:
        test = self._set_aside(np.arange(len(self.rows)), test_share, "a test part")
        return self._fold("0", test, validation_share=validation_share)

    def cross_validation(self) -> list[Fold]:
        folds = self.spec.folds
        if len(np.unique(self.groups)) < folds:
            raise self._too_few(self.rows, f"--folds={folds}")
        parts = deal(self.groups, self.labels, [1 / folds] * folds, self.rng, first_trains=False)
        return [self._fold(str(part), np.flatnonzero(parts == part)) for part in range(folds)]

    def by_source(self) -> list[Fold]:
        sources = sorted(self.table.source.unique())
        if len(sources) < 2 or "" in sources:
            unknown = self.table.image[self.table.source == ""]
            found = (
                f"there is none for {first_few(unknown, 3)}" if "" in sources else "there is one"
            )
            raise UserError(
                f"{self.root}: --split=source needs two or more sources and one for every image, "
                f"but {found}. They come from the column 'source' of --labels, or from "
                "--dataset=leukemia_scenarios."
            )
        return [
            self._fold(str(number), np.flatnonzero(self.table.source == source))
            for number, source in enumerate(sources)
        ]

    def official(self) -> Fold:
        test, validation = (
            np.flatnonzero(self.table.official == part) for part in ("test", "validation")
        )
        if not len(test):
            test, validation = validation, _NOTHING
        if not len(test):
            raise UserError(
                f"{self.root}: --split=official needs an official test part, and there is none. "
                "It comes from C-NMC's preliminary test set, --dataset=folder/splits, or the "
                "column 'split' of --labels."
            )
        return self._fold("0", test, validation)

    def per_class(self) -> Fold:
        wanted, counts = self.spec.train_per_class, self.table.label.value_counts()
        if counts.min() <= wanted:
            raise UserError(
                f"--train_per_class={wanted} leaves nothing to test: {counts.idxmin()} has "
                f"{counts.min()} images in {self.root}."
            )
        rest = [
            self.rng.permutation(self.rows[self.labels == label])[wanted:]
            for label in range(len(counts))
        ]
        return self._fold("0", np.sort(np.concatenate(rest)))

    def _fold(
        self,
        name: str,
        test: np.ndarray,
        validation: np.ndarray = _NOTHING,
        validation_share: float = VALIDATION_SHARE,
    ) -> Fold:
        # Sources and official parts can share a group; its images then train nothing.
        rest = np.flatnonzero(~np.isin(self.groups, self.groups[test]))
        validation = np.intersect1d(validation, rest)
        if not len(validation):
            needed = "an inner validation part" + ("" if name == "final" else f" in fold {name}")
            validation = self._set_aside(rest, validation_share, needed)
        train = rest[~np.isin(self.groups[rest], self.groups[validation])]
        if not len(train):
            raise self._too_few(train, "a training part")
        return Fold(name, self.rows[train], self.rows[validation], self.rows[test])

    def _set_aside(self, examples: np.ndarray, share: float, purpose: str) -> np.ndarray:
        if len(examples):
            groups, labels = self.groups[examples], self.labels[examples]
            parts = deal(groups, labels, [1 - share, share], self.rng, first_trains=True)
            if parts.any():
                return examples[parts == 1]
        raise self._too_few(examples, f"{purpose} while every class is still trained on")

    def _too_few(self, examples: np.ndarray, purpose: str) -> UserError:
        return UserError(
            f"{self.root}: {len(np.unique(self.groups[examples]))} split groups are too few for "
            f"{purpose}. A group is a patient, or an image with its copies, and is never divided. "
            "Add patients, or change --folds or --split."
            + (
                " If each source numbers its own patients, give --ids_per_source."
                if self.table.groupby("person").source.nunique().drop(-1, errors="ignore").max() > 1
                else ""
            )
        )


def split_table(catalogue: Catalogue, folds: list[Fold]) -> pd.DataFrame:
    """splits.csv: for each image, the fold that tests it and its part in every fold."""
    table = catalogue.table[["image", "hash", "group", "label", "patient", "source"]].copy()
    outer = np.full(len(table), "", object)
    inner = {}
    names = ["+".join(p for bit, p in enumerate(_PARTS) if code >> bit & 1) for code in range(8)]
    for fold in folds:
        outer[fold.test] = fold.name
        codes = np.zeros(len(table), int)
        for bit, part in enumerate(_PARTS):
            codes[getattr(fold, part)] |= 1 << bit
        inner[f"inner_{fold.name}"] = np.array(names, object)[codes]
    return pd.concat([table, pd.DataFrame({"outer": outer, **inner}, dtype=str)], axis=1)


def split_warnings(catalogue: Catalogue, folds: list[Fold]) -> list[str]:
    """What a reader of the scores should know about these folds."""
    table, classes, warnings = catalogue.table, set(catalogue.classes), []
    groups = pd.factorize(table.group)[0]
    for fold in folds:
        for part, title in zip(_PARTS, ("training", "validation", "test"), strict=True):
            rows = getattr(fold, part)
            if len(rows) and (missing := sorted(classes - set(table.label.iloc[rows].unique()))):
                warnings.append(
                    f"Fold {fold.name}: the {title} part has no {first_few(missing, 15)}."
                )
        used = np.unique(np.concatenate([fold.train, fold.validation, fold.test]))
        if unused := len(table) - len(used):
            warnings.append(
                f"Fold {fold.name}: {unused:,} images are not trained on, because they share a "
                "patient or a picture with the test or validation part."
            )
        if leaked := np.isin(groups[fold.test], groups[fold.train]).sum():
            warnings.append(
                f"Fold {fold.name}: {leaked:,} of {len(fold.test):,} test images share a patient "
                "or a picture with the training part, which inflates the scores."
            )
    return warnings
