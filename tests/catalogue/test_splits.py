import itertools

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from leukemia_tf import UserError
from leukemia_tf.catalogue.spec import SplitSpec
from leukemia_tf.catalogue.splits import make_folds, split_table, split_warnings
from tests.lab_files import invented


def cohort(seed, patients, classes=3, mixed=False):
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), rng.geometric(0.08, patients))
    label = patient % classes
    if mixed:
        label = rng.choice(classes, len(patient), p=rng.dirichlet(np.full(classes, 0.5)))
    return invented(label.astype(str), patient=patient.astype(str))


def parts(fold):
    return fold.train, fold.validation, fold.test


def sizes(fold):
    return [len(part) for part in parts(fold)]


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("split", ["cv", "holdout"])
def test_no_patient_crosses_and_no_class_is_lost_needlessly(seed, split):
    catalogue = cohort(seed, patients=8 + seed, classes=2 + seed % 3, mixed=seed % 2)
    table = catalogue.table
    spread = table.groupby("label").patient.nunique()
    folds = make_folds(catalogue, SplitSpec(split, split_seed=seed))
    for fold in folds:
        assert sorted(np.concatenate(parts(fold))) == list(table.index)
        assert len(fold.validation) and (len(fold.test) or fold.name == "final")
        for first, second in itertools.combinations(parts(fold), 2):
            assert not set(table.patient[first]) & set(table.patient[second])
        trainable = spread.index[(spread > 1) | (split == "holdout")]
        assert set(trainable) <= set(table.label[fold.train])
    if split == "cv":
        assert [fold.name for fold in folds] == [*"01234", "final"]
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(table.index)


def test_single_images_are_stratified_exactly():
    catalogue = invented(["a"] * 500 + ["b"] * 125)
    for fold in make_folds(catalogue, SplitSpec())[:-1]:
        counts = [catalogue.table.label[rows].value_counts().tolist() for rows in parts(fold)]
        assert counts == [[352, 88], [48, 12], [100, 25]]


def test_folds_are_about_as_even_as_scikit_learns():
    ours, theirs = [], []
    for seed in range(10):
        catalogue = cohort(seed, patients=60)
        label, patient = catalogue.table.label, catalogue.table.patient

        def unevenness(tests, label=label):
            return np.std([label[rows].value_counts() / label.value_counts() for rows in tests])

        ours.append(unevenness([fold.test for fold in make_folds(catalogue, SplitSpec())[:-1]]))
        reference = StratifiedGroupKFold(5).split(label, label, patient)
        theirs.append(unevenness([test for _, test in reference]))
    assert np.mean(ours) < np.mean(theirs) + 0.02


def test_the_seed_alone_decides():
    catalogue = cohort(0, patients=30)
    first, again, other = (
        split_table(catalogue, make_folds(catalogue, SplitSpec(split_seed=seed)))
        for seed in (0, 0, 1)
    )
    assert first.equals(again)
    assert set(first.groupby("outer").image.agg(tuple)) != set(
        other.groupby("outer").image.agg(tuple)
    )


def test_very_small_sets():
    six = cohort(0, patients=6, classes=2)
    assert all(six.table.label[fold.train].nunique() == 2 for fold in make_folds(six, SplitSpec()))
    [fold] = make_folds(invented(list("ab") * 5), SplitSpec("none"))
    assert (fold.name, sizes(fold)) == ("final", [8, 2, 0])
    with pytest.raises(UserError, match="4 split groups are too few for --folds=5"):
        make_folds(cohort(0, patients=4), SplitSpec())
    with pytest.raises(UserError, match="too few for an inner validation part"):
        make_folds(cohort(0, patients=2), SplitSpec("none"))


def test_a_missing_class_is_reported():
    catalogue = invented(list("ab") * 20 + ["rare"])
    warnings = split_warnings(catalogue, make_folds(catalogue, SplitSpec()))
    assert sum("the training part has no rare" in text for text in warnings) == 1
    assert sum("the test part has no rare" in text for text in warnings) == 4


def test_official_keeps_its_test_part_and_trains_on_nothing_linked_to_it():
    official = ["train"] * 12 + ["validation"] * 4 + ["test"] * 4
    catalogue = invented(
        list("ab") * 10, official=official, patient=[str(n % 19) for n in range(20)]
    )
    [fold] = make_folds(catalogue, SplitSpec("official"))
    assert [part.tolist() for part in parts(fold)] == [
        [*range(1, 12)],
        [12, 13, 14, 15],
        [16, 17, 18, 19],
    ]
    assert "1 images are not trained on" in split_warnings(catalogue, [fold])[0]


@pytest.mark.parametrize("protocol", ["grouped", "paper"])
def test_source_leaves_out_one_source_at_a_time(protocol):
    catalogue = invented(list("ab") * 15, source=list("xyz") * 10)
    folds = make_folds(catalogue, SplitSpec("source", protocol=protocol, paper_split="70/30"))
    assert [set(catalogue.table.source[fold.test]) for fold in folds] == [
        {"x"},
        {"y"},
        {"z"},
        set(),
    ]
    assert [len(fold.test) for fold in folds] == [10, 10, 10, 0]


@pytest.mark.parametrize("split", ["source", "official"])
def test_a_split_that_the_data_lacks_is_refused(split):
    with pytest.raises(UserError, match=f"--split={split} needs"):
        make_folds(cohort(0, patients=10), SplitSpec(split, protocol="paper"))


@pytest.mark.parametrize(
    ("paper_split", "expected"),
    [
        ("kfold", [704, 96, 200]),
        ("80/10/10", [800, 100, 100]),
        ("80/20", [704, 96, 200]),
        ("70/30", [616, 84, 300]),
        ("oversample_90/10", [1188, 162, 150]),
        ("per_class", [88, 12, 900]),
    ],
)
def test_the_papers_splits_ignore_patients_and_say_so(paper_split, expected):
    catalogue = invented(list("aaab") * 250, patient=[str(n // 50) for n in range(1000)])
    spec = SplitSpec(protocol="paper", paper_split=paper_split, train_per_class=50)
    folds = make_folds(catalogue, spec)
    assert sizes(folds[0]) == pytest.approx(expected, abs=1)
    assert "inflates the scores" in split_warnings(catalogue, folds)[0]
    leaks = split_table(catalogue, folds).inner_0.eq("train+test")
    assert leaks.any() == (paper_split == "oversample_90/10")


def test_the_split_table():
    catalogue = cohort(0, patients=12)
    folds = make_folds(catalogue, SplitSpec(folds=2))
    table = split_table(catalogue, folds)
    assert list(table.columns[6:]) == ["outer", "inner_0", "inner_1", "inner_final"]
    assert table.index[table.outer == "1"].tolist() == folds[1].test.tolist()
    assert table.index[table.inner_0 == "validation"].tolist() == folds[0].validation.tolist()
