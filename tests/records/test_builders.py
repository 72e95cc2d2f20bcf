import concurrent.futures
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from leukemia_tf import UserError
from leukemia_tf.catalogue.readers import DATASETS
from leukemia_tf.records import shards
from leukemia_tf.records.builders import BUILDERS, build_records
from leukemia_tf.records.decoding import decode
from tests.lab_files import load, picture, save, write

REPOSITORY = Path(__file__).parents[2]
LAYOUTS = {
    "folder": ["a/1.png", "b/2.tif"],
    "aml_lmu": ["MYO/MYO_0001.tiff", "NGS/NGS_0001.tiff"],
    "pbc": ["ig/MY_1.jpg", "basophil/BA_2.jpg"],
    "cnmc": ["fold_0/all/UID_1_1_1_all.bmp", "fold_1/hem/UID_H1_1_1_hem.bmp"],
    "jtsc": ["Dataset 1/001.bmp", "Dataset 1/002.bmp"],
    "cellavision2": ["Dataset 2/001.bmp", "Dataset 2/002.bmp"],
    "all_idb1": ["im/Im001_1.jpg", "im/Im002_0.jpg"],
    "all_idb2": ["img/Im001_1.tif", "img/Im002_0.tif"],
    "leukemia_scenarios": ["ash/AML/1.jpg", "ufg/HBS/1.jpg"],
}


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    return tmp_path / "tfds"


@pytest.fixture
def lab(tmp_path):
    return write(tmp_path / "lab", "a/1.jpg", "a/2.tif", "b/3.bmp", "b/4.png")


def examples(paths, feature):
    """One feature of each record, by the image's name."""
    found = {}
    for record in tf.data.TFRecordDataset(list(map(str, paths))).as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        values = features[feature].bytes_list.value or features[feature].int64_list.value
        found[features["name"].bytes_list.value[0].decode()] = values[0]
    return found


def prepare(name, images, data_dir, **options):
    builder = BUILDERS[name](data_dir=data_dir)
    config = tfds.download.DownloadConfig(manual_dir=images, **options)
    builder.download_and_prepare(download_config=config)
    return builder


@pytest.mark.parametrize("name", DATASETS)
def test_tfds_and_the_tools_share_the_records_of_every_data_set(tmp_path, data_dir, name):
    root = write(tmp_path / "images", *LAYOUTS[name])
    for number in (1, 2):
        (root / f"Class Labels of Dataset {number}.csv").write_text("image ID,class\n1,1\n2,2")
    builder = prepare(name, root, data_dir)
    catalogue = load(root, name)
    for shard in build_records(catalogue):
        assert shard.samefile(Path(builder.data_dir) / shard.name)

    splits, info = tfds.load(name, data_dir=data_dir, with_info=True)
    assert set(splits) == ({"fold_0", "fold_1"} if name == "cnmc" else {"train"})
    loaded = [example for split in splits.values() for example in tfds.as_numpy(split)]
    loaded.sort(key=lambda example: example["name"])
    for row, example in zip(catalogue.table.itertuples(), loaded, strict=True):
        assert info.features["label"].int2str(example["label"]) == row.label
        assert example["image"].shape == (row.height, row.width, 3)
        for key in ("patient", "source", "hash"):
            assert example[key].decode() == getattr(row, key)

    entry = importlib.import_module(f"datasets.{name}.{name}_dataset_builder")
    assert entry.Builder.name == name
    card = (REPOSITORY / "datasets" / name / "README.md").read_text()
    assert all(config in card for config in DATASETS[name].configs)


def test_records_are_lossless_small_and_quiet(lab, capfd):
    catalogue = load(lab)
    paths = build_records(catalogue)
    assert capfd.readouterr() == ("", "")
    images = examples(paths, "image")
    for row, name in enumerate(catalogue.table.image):
        np.testing.assert_array_equal(decode(images[name]), catalogue.pixels(row))
    assert images["a/1.jpg"] == (lab / "a/1.jpg").read_bytes()
    assert sum(map(os.path.getsize, paths)) < 1.5 * catalogue.table.file_size.sum()


def test_split_folders_become_tfds_splits(tmp_path):
    paths = build_records(
        load(write(tmp_path / "in", "train/a/1.png", "test/a/2.png"), "folder/splits")
    )
    assert set(tfds.builder_from_directory(paths[0].parent).info.splits) == {"train", "test"}


def test_the_builder_takes_a_sheet(lab, data_dir):
    (lab / "labels.csv").write_text("image,label\n1,x\n3,y")
    builder = BUILDERS["folder"](data_dir=data_dir, labels=str(lab / "labels.csv"))
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=lab))
    assert builder.info.features["label"].names == ["x", "y"]


def test_a_crop_is_stored_as_cut(tmp_path):
    root = save(tmp_path / "in/all_idb1/Im001_1.jpg", picture(1, 300, 400)).parents[1]
    (root / "all_idb1/Im001_1.xyc").write_text("200\t150")
    catalogue = load(root, "leukemia_scenarios")
    crop = examples(build_records(catalogue), "image")[catalogue.table.image[1]]
    np.testing.assert_array_equal(decode(crop), catalogue.pixels(0)[22:279, 72:329])


def test_a_corrected_label_changes_the_records(lab):
    sheet = lab / "labels.csv"
    for label, index in (("a", 0), ("b", 1)):
        sheet.write_text(f"image,label\n1,a\n2,{label}\n3,b")
        assert examples(build_records(load(lab, labels=str(sheet))), "label")["a/2.tif"] == index


def test_tfds_build_follows_changed_files_and_classes(lab, data_dir):
    prepare("folder", lab, data_dir)
    save(lab / "b/4.png", picture("retaken"))
    write(lab, "c/5.png")
    builder = prepare("folder", lab, data_dir, num_shards=3)
    assert builder.info.features["label"].names == ["a", "b", "c"]
    assert builder.info.splits["train"].num_shards == 3
    images = {e["name"]: e["image"] for e in tfds.as_numpy(builder.as_dataset(split="train"))}
    np.testing.assert_array_equal(images[b"b/4.png"], picture("retaken"))


def test_a_trial_build_is_not_taken_for_the_whole(lab, data_dir):
    assert (
        prepare("folder", lab, data_dir, max_examples_per_split=1).info.splits["train"].num_examples
        == 1
    )
    assert len(examples(build_records(load(lab)), "label")) == 4


def test_a_shard_cut_short_is_rebuilt(lab):
    [shard] = build_records(load(lab))
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-100])
    assert build_records(load(lab))[0].read_bytes() == whole


def test_a_file_that_changes_during_the_build_is_refused(lab):
    catalogue = load(lab)
    save(lab / "b/4.png", picture("retaken"))
    with pytest.raises(UserError, match=r"4\.png: changed while") as refusal:
        build_records(catalogue)
    assert "while running" not in str(refusal.value)


def test_two_builds_at_once_write_once(lab, monkeypatch):
    catalogue, writes, write_shards = load(lab), [], shards.write_shards
    monkeypatch.setattr(shards, "write_shards", lambda *args: writes.append(write_shards(*args)))
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        first, second = pool.map(build_records, [catalogue] * 2)
    assert first == second and len(writes) == 1


def test_beam_options_choose_the_runner(lab):
    with pytest.raises(UserError, match=r"--beam_pipeline_options: .*NoSuchRunner"):
        build_records(load(lab, beam_pipeline_options="runner=NoSuchRunner"))
    assert (
        len(examples(build_records(load(lab, beam_pipeline_options="runner=FnApiRunner")), "hash"))
        == 4
    )


@pytest.mark.slow
def test_a_killed_build_is_never_read_as_complete(tmp_path, data_dir):
    root = write(tmp_path / "in", *LAYOUTS["cnmc"])
    script = """
import os, sys
from leukemia_tf.records import builders, shards
write = shards.write_shards
shards.write_shards = lambda work, *_: (write(work[:1], None, None), os._exit(9))
builders.build_records(builders.load_catalogue(builders.DataSpec(sys.argv[1], "cnmc")))
"""
    assert subprocess.run([sys.executable, "-c", script, root], check=False).returncode == 9
    assert len(list(data_dir.rglob("*.tfrecord*"))) == 1
    paths = build_records(load(root, "cnmc"))
    assert len(examples(paths, "label")) == 2
    assert sorted(data_dir.rglob("*.tfrecord*")) == paths


@pytest.mark.slow
@pytest.mark.parametrize("folder", [".", "datasets"])
def test_the_tfds_command_as_typed(tmp_path, data_dir, folder):
    root = write(tmp_path / "sources", "ASH/AML/1.jpg", "ASH/AML/2.jpg")
    command = [Path(sys.executable).with_name("tfds"), "build", "leukemia_scenarios"]
    done = subprocess.run(
        [*command, f"--manual_dir={root}"], cwd=REPOSITORY / folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "ash: found 2 of 96 AML listed." in done.stdout
    assert "AML is no class of all_hbs" in done.stderr
    built = tfds.builder_from_directory(data_dir / "leukemia_scenarios/aml_hbs/1.0.0")
    assert [example["source"] for example in tfds.as_numpy(built.as_dataset("train"))] == [
        b"ash"
    ] * 2
