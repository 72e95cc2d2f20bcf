import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks.duplicates import DAMAGE, moved_copy, planted_copy
from leukemia_tf import UserError
from leukemia_tf.catalogue.duplicates import find_copies
from leukemia_tf.catalogue.groups import connected
from leukemia_tf.catalogue.landmarks import landmarks
from leukemia_tf.catalogue.moved_copies import find_moved_copies
from leukemia_tf.catalogue.seen import NAMESAKE, Seen, find_seen
from leukemia_tf.catalogue.signatures import signature
from tests.lab_files import load, picture, save, write

# PBC holds each of these cells in two photographs.
PHOTOGRAPHED_TWICE = {
    frozenset({"BA_809918", "BA_20201"}),
    frozenset({"LY_147262", "LY_742481"}),
    frozenset({"MO_914340", "MO_144254"}),
}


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
    linked = table.drop_duplicates("hash").groupby("picture").image
    sets = {frozenset(Path(name).stem for name in names) for _, names in linked if len(names) > 1}
    assert sets <= PHOTOGRAPHED_TWICE

    rng = np.random.default_rng(1)
    chosen = rng.permutation(len(table))[:100]
    copies = [signature(planted_copy(catalogue.pixels(at), DAMAGE["usual"], rng)) for at in chosen]
    pairs = find_copies(np.concatenate([catalogue.signatures, copies]))[:, :2]
    sets = connected(len(table) + len(chosen), pairs)
    assert (sets[chosen] == sets[len(table) :]).mean() >= 0.98
    assert table.groupby(sets[: len(table)]).group.nunique().max() == 1
    moved = [landmarks(moved_copy(catalogue.pixels(at), rng)) for at in chosen]
    pairs = find_moved_copies(np.concatenate([catalogue.landmarks, moved]))[:, :2]
    sets = connected(len(table) + len(chosen), pairs)
    assert (sets[chosen] == sets[len(table) :]).mean() >= 0.95
    assert table.groupby(sets[: len(table)]).group.nunique().max() == 1


def test_a_moved_copy_shares_its_originals_group(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        pixels = cv2.resize(picture(number, 96, 96), (200, 200), interpolation=cv2.INTER_CUBIC)
        save(tmp_path / f"a/{number:02}.png", pixels)
        save(tmp_path / f"b/{number:02}.png", moved_copy(pixels, rng))
    assert load(tmp_path).table.group.tolist() == [f"g{number}" for number in range(12)] * 2


def test_names_join_the_versions_that_augmentation_made(tmp_path):
    names = ["test/a/7_jpg.rf.0a1b.jpg", "train/a/70_jpg.rf.2c3d.jpg", "train/a/7_jpg.rf.4e5f.jpg"]
    write(tmp_path, *names, "train/b/c1.png", "train/b/c1_rot90.png", "train/b/c2.png")
    groups = load(tmp_path, "folder/splits").table.group.tolist()
    assert groups == ["g0", "g1", "g0", "g2", "g2", "g3"]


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
    assert load(tmp_path, patient_pattern="none").table.group.nunique() == 1


def test_what_a_run_has_seen(tmp_path):
    names = ["a/p1/1.png", "a/p2/1.png", "a/p3/1.png"]
    training = load(write(tmp_path / "training", *names), patient_pattern=r"p\d")
    Seen.of(training, np.array([0, 1])).save(tmp_path / "seen.npz")
    paths = dict(zip(training.table.hash, names, strict=True))

    outside = write(tmp_path / "outside", "a/p1/new.png", "a/p3/1.png", "a/p5/new.png")
    save(outside / "a/p4/same.bmp", picture(names[0]))
    save(outside / "a/p5/copy.jpg", picture(names[1])[:, ::-1])
    catalogue = load(outside, patient_pattern=r"p\d")
    seen = {
        catalogue.table.image[row]: why
        for row, why in find_seen(catalogue, Seen.load(tmp_path / "seen.npz"), paths).items()
    }
    assert seen.pop("a/p1/new.png") == NAMESAKE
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

    seen = Seen.of(lab("first", "north"), np.array([0]))
    assert bool(find_seen(lab("second", source), seen)) == is_seen


@pytest.mark.parametrize("patterns", [(r"(AB\d+)", ""), ("", r"(AB\d+)")])
@pytest.mark.parametrize("has_paths", [True, False])
def test_either_sides_pattern_finds_a_patient_on_both(tmp_path, patterns, has_paths):
    training = load(write(tmp_path / "in", "a/AB12_1.png"), patient_pattern=patterns[0])
    outside = write(tmp_path / "out", "a/AB12_2.png", "a/AB13_1.png")
    paths = {training.table.hash[0]: "a/AB12_1.png"} if has_paths else {}
    seen = Seen.of(training, np.array([0]))
    assert find_seen(load(outside, patient_pattern=patterns[1]), seen, paths) == {0: NAMESAKE}


def test_the_record_of_training_holds_no_name_id_or_picture(tmp_path):
    catalogue = load(write(tmp_path, "a/Patient_4711/smith.png", "b/jones77.png"))
    Seen.of(catalogue, np.arange(2)).save(tmp_path / "seen.npz")
    with np.load(tmp_path / "seen.npz") as file:
        text = " ".join(str(array.tolist()) for array in file.values() if array.dtype.kind == "U")
        assert sum(array.nbytes for array in file.values() if array.dtype.kind != "U") < 2000
    assert not re.search(r"smith|jones|patient|'4711", text, re.IGNORECASE)


def test_a_pickle_is_not_opened(tmp_path):
    np.savez(tmp_path / "seen.npz", signature=np.array([{}], object))
    with pytest.raises(UserError, match=r"seen\.npz"):
        Seen.load(tmp_path / "seen.npz")
