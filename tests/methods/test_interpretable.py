import dataclasses

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler

import leukemia_tf
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.catalogue.synthetic import draw_smear
from leukemia_tf.errors import UserError
from leukemia_tf.methods import trees
from leukemia_tf.methods.contract import Context
from leukemia_tf.methods.glcm import METRICS
from leukemia_tf.methods.registry import new_method
from leukemia_tf.runs.recipes import recipe_of
from leukemia_tf.runs.tables import read_json
from tests.drawn_cells import slide
from tests.records.stored_images import stored_images

CLASSES = ("blast", "lymphocyte", "neutrophil")
METHODS = ("morphology_forest", "morphology_cascade", "glcm")


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(trees, "SEARCH_DRAWS", 1)
    monkeypatch.setattr(trees, "SEARCH_FOLDS", 2)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """Training, validation and test images. The last of each part is blank."""
    random, cache = np.random.default_rng(0), tmp_path_factory.mktemp("cache")

    def part(count):
        targets = np.arange(count) % 3
        pixels = [draw_smear(CLASSES[target], random) for target in targets]
        return stored_images([*pixels, slide(96, 96)], cache, [*targets, 0])

    return part(45), part(9), part(21)


def fitted(method, train, validation, classes=CLASSES, **flags):
    model = new_method(recipe_of({"method": method, "immature": ("blast",)} | flags), classes)
    return model, model.fit(train, validation, Context("0", 0, train.shards[0].parent))


@pytest.mark.parametrize("method", METHODS)
def test_learns_reports_failures_and_reloads(method, parts, tmp_path):
    train, validation, test = parts
    model, fit = fitted(method, train, validation)
    scores = model.predict(test)
    assert np.mean(scores.logits.argmax(axis=1)[:-1] == test.targets[:-1]) >= 0.9
    assert [bool(problem) for problem in scores.problems] == [False] * 21 + [True]
    assert fit.details["unsegmented"] == 1
    assert np.isfinite(scores.logits).all() and np.isfinite(scores.embedding).all()
    assert model.predict(test.take([])).logits.shape == (0, 3)

    model.save(tmp_path)
    loaded = new_method(model.recipe, CLASSES)
    loaded.load(tmp_path)
    np.testing.assert_array_equal(loaded.predict(test).logits, scores.logits)
    shown = test.take([0, 21])
    for before, after in zip(model.explain(shown), loaded.explain(shown), strict=True):
        np.testing.assert_array_equal(before, after)

    with pytest.raises(UserError, match="not a model of this run"):
        new_method(model.recipe, CLASSES[:2] if method == "glcm" else (*CLASSES, "x")).load(
            tmp_path
        )
    for file in tmp_path.iterdir():
        np.savez(file, cells=np.array([{}], object))
    with pytest.raises(UserError, match="damaged"):
        loaded.load(tmp_path)


@pytest.mark.parametrize("method", METHODS)
def test_a_class_absent_from_training_is_never_answered(method, parts):
    train, validation, test = parts
    model, _ = fitted(method, train.take(np.flatnonzero(train.targets != 1)), validation.take([]))
    logits = model.predict(test).logits
    assert np.isfinite(logits).all()
    assert set(logits.argmax(axis=1)) == {0, 2}


@pytest.mark.parametrize("method", METHODS)
def test_training_images_without_cells_are_refused(method, parts):
    with pytest.raises(UserError, match="found a cell in 0 of 1 training"):
        fitted(method, parts[0].take([45]), parts[1])


def test_the_cascade_multiplies_its_stages(parts):
    train, validation, test = parts
    # A second kind of blast gives each side two types.
    targets = np.where(np.arange(len(train)) % 6 == 0, 3, train.targets)
    train = dataclasses.replace(train, targets=targets)
    model, fit = fitted(
        "morphology_cascade", train, validation, (*CLASSES, "MYO"), immature=("blast", "MYO", "EBO")
    )
    values = model.measure(test)[0]
    side, immature, mature = (forest.probabilities(values) for forest in model.forests.values())
    expected = np.hstack([side[:, 1:] * immature, side[:, :1] * mature])[:, [0, 2, 3, 1]]
    logits = model.predict(test).logits
    np.testing.assert_allclose(np.exp(logits), expected, atol=0.011)
    np.testing.assert_allclose(np.exp(logits), softmax(logits, axis=1), atol=1e-5)
    assert fit.details["settings"]["immature_type"]["class_weight"] == "balanced"
    assert sum(fit.details["importances"]["Gini, detection"].values()) == pytest.approx(1)


@pytest.mark.parametrize(("immature", "word"), [(("MYO",), "none"), (CLASSES, "all")])
def test_the_cascade_needs_both_sides(parts, immature, word):
    with pytest.raises(UserError, match=f"names {word} of the classes"):
        fitted("morphology_cascade", *parts[:2], immature=immature)


@pytest.mark.parametrize("distance", METRICS)
def test_nearest_neighbour_equals_scikit_learns(distance, parts):
    train, validation, test = parts
    # With random labels, only the very same neighbour gives the same answers.
    train = dataclasses.replace(train, targets=np.random.default_rng(0).integers(3, size=46))
    model, _ = fitted("glcm", train, validation, distance=distance)
    known, queries = model.measure(train)[0][:-1], model.measure(test)[0][:-1]
    scaler = MinMaxScaler().fit(known)
    reference = KNeighborsClassifier(1, metric=distance).fit(
        scaler.transform(known), train.targets[:-1]
    )
    answers = model.predict(test).logits.argmax(axis=1)[:-1]
    np.testing.assert_array_equal(answers, reference.predict(scaler.transform(queries)))


def test_a_training_cell_is_shown_as_its_own_nearest(parts):
    train, validation, _ = parts
    model, _ = fitted("glcm", train, validation)
    tiles = np.hsplit(model.explain(train.take([7]))[0].astype(int), 4)
    differences = [np.abs(tile - tiles[0])[30:].mean() for tile in tiles[1:]]
    assert differences[0] < min(differences[1:]) / 2


@pytest.mark.parametrize("recipe", METHODS)
def test_a_shipped_recipe_from_files_to_prediction(recipe, smears, tmp_path):
    flags = {"immature": "blast"} if recipe == "morphology_cascade" else {}
    leukemia_tf.train(images=smears, recipe=recipe, split="holdout", out=tmp_path, **flags)
    assert read_json(tmp_path / "metrics.json")["accuracy"]["value"] > 0.8
    assert not (tmp_path / "saved_model").exists()
    blast = next(path for path in find_images(smears) if "blast" in path.parts)
    answers = leukemia_tf.load(tmp_path).predict([blast, slide()])
    assert list(answers["predicted"]) == ["blast", ""]
    assert answers["review"][1] == 1 and "not segmented" in answers["reason"][1]
