"""The TFDS builders. The tools and `tfds build` reach the same records through one code path.

Records live under a key of their content, so that they are never stale and two data sets never
overwrite each other. `tfds build` also links them to where `tfds.load` looks.
"""

import contextlib
import dataclasses
import functools
import io
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import filelock
import tensorflow_datasets as tfds

from leukemia_tf import storage
from leukemia_tf.cache import content_hash
from leukemia_tf.catalogue.catalogue import Catalogue, load_catalogue
from leukemia_tf.catalogue.readers import DATASETS, EmptyConfig, parse_dataset
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.errors import UserError
from leukemia_tf.records import shards

_MANIFEST = "shards.json"
_DATA_FLAGS = [field.name for field in dataclasses.fields(DataSpec)][2:]


class CatalogueBuilder(tfds.core.dataset_builder.FileReaderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds the data set `name` from the files in TFDS's manual directory.

    Besides TFDS's own arguments it takes the data flags, such as `labels` and `patient_pattern`.
    """

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Give the folder of images as --manual_dir."

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        configs = DATASETS[cls.name].configs
        # `tfds build` builds every config, and one folder has only one of the two layouts.
        configs = configs[:1] if cls.name == "folder" else configs
        cls.BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=config) for config in configs]

    def __init__(self, **kwargs: Any) -> None:
        self._flags = {name: kwargs.pop(name) for name in _DATA_FLAGS if name in kwargs}
        super().__init__(**kwargs)

    @functools.cached_property
    def info(self) -> tfds.core.DatasetInfo:
        """Unlike TFDS's own, this can be forgotten when other classes replace the records."""
        return self._info()

    def _info(self) -> tfds.core.DatasetInfo:
        dataset = DATASETS[self.name]
        features = {
            "image": tfds.features.Image(shape=(None, None, 3)),
            "label": tfds.features.ClassLabel(),
        } | {name: tfds.features.Text() for name in shards.TEXT_FEATURES}
        return tfds.core.DatasetInfo(
            builder=self,
            description=f"{dataset.title}. {dataset.layout}",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            homepage=dataset.homepage,
            license=dataset.terms,
        )

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        """Brings the records up to date with the manual directory."""
        config = download_config or tfds.download.DownloadConfig()
        default = Path(self.data_dir_root) / "downloads/manual"
        if not config.manual_dir and not default.is_dir() and self.is_prepared():
            return  # As from tfds.load, with no files to compare the records with.
        try:
            self._publish(config.manual_dir or default, config, kwargs.get("file_format"))
        except UserError as error:
            if Path(sys.argv[0]).stem != "tfds":
                raise
            print(error, file=sys.stderr)
            if not isinstance(error, EmptyConfig):  # The other configs may still have images.
                sys.exit(2)

    def _publish(self, images: os.PathLike, config: Any, file_format: str | None) -> None:
        if not os.path.isdir(images):
            raise UserError(
                f"{images}: no such folder; name the images with --manual_dir. "
                + DATASETS[self.name].layout
            )
        spec = DataSpec(str(images), f"{self.name}/{self.builder_config.name}", **self._flags)
        target = Path(self.data_dir)
        try:
            catalogue = load_catalogue(spec)
        except EmptyConfig:
            shutil.rmtree(target, ignore_errors=True)
            raise
        print(*catalogue.notes, sep="\n")
        if catalogue.left_out:
            print(f"{len(catalogue.left_out):,} images are left out; the audit lists them.")
        file_format = tfds.core.FileFormat(file_format or self.info.file_format or "tfrecord").value
        built = _current(catalogue, Path(self.data_dir_root), config, file_format)[0].parent

        target.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(target.parent / ".lock"), storage.atomic(target) as draft:
            shutil.copytree(built, draft, copy_function=storage.link_or_copy)
            shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(
            built.parents[1] / ".config", target.parents[1] / ".config", dirs_exist_ok=True
        )
        del self.info
        self.info.read_from_directory(target)

    def write(self, catalogue: Catalogue, config: Any) -> None:
        """Writes the catalogue's records into this builder's own, still empty, folder."""
        self._catalogue = catalogue
        self.info.features["label"].names = catalogue.classes
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a download.
            super().download_and_prepare(download_config=config)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        catalogue, config = self._catalogue, download_config
        splits = shards.plan_splits(catalogue, config.num_shards, config.max_examples_per_split)
        total = sum(len(examples) for planned in splits.values() for examples in planned)
        paths, work, done = {}, [], 0
        for split, planned in splits.items():
            paths[split] = self._get_filename_template(split).sharded_filepaths(len(planned))
            for path, examples in zip(paths[split], planned, strict=True):
                kind, depth = self.info.file_format.value, catalogue.spec.bit_depth
                work.append(shards.Shard(str(path), kind, examples, depth, (done, total)))
                done += len(examples)
        shards.write_shards(work, config.beam_runner, config.beam_options)
        infos = [
            tfds.core.SplitInfo(
                name=split,
                shard_lengths=[len(examples) for examples in planned],
                num_bytes=sum(map(os.path.getsize, paths[split])),
                filename_template=self._get_filename_template(split),
            )
            for split, planned in splits.items()
        ]
        self.info.set_splits(tfds.core.SplitDict(infos))


class Folder(CatalogueBuilder):
    name = "folder"


class AmlLmu(CatalogueBuilder):
    name = "aml_lmu"


class Pbc(CatalogueBuilder):
    name = "pbc"


class Cnmc(CatalogueBuilder):
    name = "cnmc"


class Jtsc(CatalogueBuilder):
    name = "jtsc"


class Cellavision2(CatalogueBuilder):
    name = "cellavision2"


class AllIdb1(CatalogueBuilder):
    name = "all_idb1"


class AllIdb2(CatalogueBuilder):
    name = "all_idb2"


class LeukemiaScenarios(CatalogueBuilder):
    name = "leukemia_scenarios"


BUILDERS = {builder.name: builder for builder in CatalogueBuilder.__subclasses__()}


def build_records(catalogue: Catalogue) -> list[Path]:
    """The catalogue's TFRecord shards, which are built only if no whole and current ones exist."""
    config = tfds.download.DownloadConfig()
    if catalogue.spec.beam_pipeline_options:
        config.beam_options = shards.pipeline_options(catalogue.spec.beam_pipeline_options)
    return _current(catalogue, storage.data_dir(), config, "tfrecord")


def _current(catalogue: Catalogue, data_dir: Path, config: Any, file_format: str) -> list[Path]:
    name, config_name = parse_dataset(catalogue.spec.dataset)
    options = (CatalogueBuilder.VERSION, config.num_shards, config.max_examples_per_split)
    content = (catalogue.fingerprint, "".join(catalogue.table.file_hash))
    key = content_hash(repr((config_name, file_format, *map(str, options), *content)).encode())
    home = data_dir.absolute() / "leukemia_tf_records" / f"{name}-{key[:20]}"
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(home.with_name(f".{home.name}.lock")):
            if not config.download_mode.overwrite_dataset and (whole := _whole_shards(home)):
                return whole
            shutil.rmtree(home, ignore_errors=True)
            known = BUILDERS[name].builder_configs.get(config_name)
            builder = BUILDERS[name](
                data_dir=home,
                config=known or tfds.core.BuilderConfig(name=config_name),
                file_format=file_format,
            )
            fresh = tfds.download.GenerateMode.REUSE_DATASET_IF_EXISTS
            builder.write(
                catalogue, dataclasses.replace(config, try_download_gcs=False, download_mode=fresh)
            )
            files = sorted(Path(builder.data_dir).iterdir())
            sizes = {path.relative_to(home).as_posix(): path.stat().st_size for path in files}
            with storage.atomic(home / _MANIFEST) as draft:
                draft.write_text(json.dumps(sizes, indent=1))
            return _whole_shards(home)
    except OSError as error:
        raise UserError(f"{home}: cannot write the records ({error}).") from error


def _whole_shards(home: Path) -> list[Path]:
    """The shards, if their build ended and no file has since been lost or cut short."""
    try:
        sizes = json.loads((home / _MANIFEST).read_text())
        whole = all((home / name).stat().st_size == size for name, size in sizes.items())
    except (FileNotFoundError, ValueError):
        return []
    return [home / name for name in sizes if whole and "-of-" in name]
