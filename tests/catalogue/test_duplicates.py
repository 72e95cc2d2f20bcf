import cv2
import numpy as np
import pytest

from benchmarks.duplicates import DAMAGE, planted_copy
from leukemia_tf import UserError
from leukemia_tf.catalogue.duplicates import find_copies
from leukemia_tf.catalogue.groups import connected
from leukemia_tf.catalogue.seen import find_seen, save_seen
from leukemia_tf.catalogue.signatures import signature
from tests.lab_files import column, load, picture, save, write


def sets_of(pictures):
    signatures = np.array([signature(pixels) for pixels in pictures])
    return connected(len(signatures), find_copies(signatures)[:, :2])


def test_every_turn_at_several_sizes_joins_one_set():
    original = picture("cell", 120, 150)
    sizes = [cv2.resize(original, size) for size in ((150, 120), (100, 100), (300, 240))]
    copies = [
        np.rot90(p[::flip], turn).copy() for p in sizes for flip in (1, -1) for turn in range(4)
    ]
    assert sets_of([*copies, picture("other", 120, 150)]).tolist() == [0] * 24 + [24]


def test_copies_are_found_when_the_search_is_cut_into_cells():
    rng = np.random.default_rng(0)
    originals = [picture(number) for number in range(3000)]
    copies = [planted_copy(pixels, ((0.8, 1.5), (70, 95)), rng) for pixels in originals[:200]]
    sets = sets_of(originals + copies)
    assert sets.tolist() == [*range(3000), *range(200)]


def test_one_outline_does_not_make_two_cells_one():
    disc = cv2.circle(np.zeros((240, 240, 3), np.uint8), (120, 120), 50, (1, 1, 1), -1)
    chromatin = [disc * (90 + picture(number, 240, 240) // 16) for number in range(20)]
    plain = [disc * shade for shade in (80, 120)] + [0 * disc + shade for shade in (0, 200)]
    assert sets_of(chromatin + plain).tolist() == list(range(24))


@pytest.mark.parametrize(("name", "dataset"), [("cnmc", "cnmc"), ("pbc", "pbc")])
def test_real_copies_are_found_and_real_cells_are_kept_apart(real_images, name, dataset):
    catalogue = load(real_images(name), dataset)
    table = catalogue.table
    assert table.picture.nunique() == table.hash.nunique()

    rng = np.random.default_rng(1)
    chosen = rng.permutation(len(table))[:100]
    copies = [signature(planted_copy(catalogue.pixels(at), DAMAGE["usual"], rng)) for at in chosen]
    pairs = find_copies(np.concatenate([catalogue.signatures, copies]))[:, :2]
    sets = connected(len(table) + len(chosen), pairs)
    assert (sets[chosen] == sets[len(table) :]).mean() >= 0.98
    assert table.groupby(sets[: len(table)]).group.nunique().max() == 1


def test_a_copy_joins_two_patients(tmp_path):
    write(tmp_path, "a/p1/1.png", "a/p1/2.png", "a/p2/1.png", "a/p3/1.png")
    save(tmp_path / "a/p2/copy.jpg", np.rot90(picture("a/p1/1.png")), quality=80)
    catalogue = load(tmp_path, patient_pattern=r"p\d")
    assert catalogue.table.group.tolist() == ["g0"] * 4 + ["g1"]
    assert "The largest has 4 images: patient p1, p2." in catalogue.notes[-1]


def test_a_second_exposure_is_a_retake_and_not_a_copy(tmp_path):
    write(tmp_path, "a/p1/1.png")
    save(tmp_path / "a/p1/2.png", picture("a/p1/1.png") ^ 1)
    catalogue = load(tmp_path, patient_pattern=r"p\d")
    assert catalogue.retakes == [("a/p1/1.png", "a/p1/2.png")]
    assert catalogue.table.picture.nunique() == 2
    assert len(set(column(load(tmp_path), "group").values())) == 1


def test_what_a_run_has_seen(tmp_path):
    names = ["a/p1/1.png", "a/p2/1.png", "a/p3/1.png"]
    training = load(write(tmp_path / "training", *names), patient_pattern=r"p\d")
    save_seen(training, np.array([0, 1]), tmp_path / "seen.npz")

    outside = write(tmp_path / "outside", "a/p1/new.png", "a/p3/1.png", "a/p5/new.png")
    save(outside / "a/p4/same.bmp", picture(names[0]))
    save(outside / "a/p5/copy.jpg", picture(names[1])[:, ::-1])
    catalogue = load(outside, patient_pattern=r"p\d")
    seen = {
        catalogue.table.image[row]: why
        for row, why in find_seen(catalogue, tmp_path / "seen.npz").items()
    }
    assert seen.pop("a/p1/new.png").startswith("a patient p1 was in training")
    assert seen == {
        "a/p4/same.bmp": "identical to the training image a/p1/1.png",
        "a/p5/copy.jpg": "a copy of the training image a/p2/1.png",
        "a/p5/new.png": "of the same patient or field as an image that was in training",
    }


@pytest.mark.parametrize(("source", "is_seen"), [("north", True), ("", True), ("south", False)])
def test_an_equal_id_is_a_stranger_only_under_another_named_source(tmp_path, source, is_seen):
    def lab(name, source):
        root = write(tmp_path / name, f"{name}.png")
        (root / "labels.csv").write_text(f"image,label,patient,source\n{name},a,1,{source}")
        return load(root, labels=str(root / "labels.csv"))

    save_seen(lab("first", "north"), np.array([0]), tmp_path / "seen.npz")
    assert bool(find_seen(lab("second", source), tmp_path / "seen.npz")) == is_seen


def test_a_pickle_is_not_opened(tmp_path):
    np.savez(tmp_path / "seen.npz", signature=np.array([{}], object))
    with pytest.raises(UserError, match=r"seen\.npz"):
        find_seen(load(write(tmp_path, "a/1.png")), tmp_path / "seen.npz")
