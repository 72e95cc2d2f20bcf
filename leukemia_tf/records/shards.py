"""Writes a catalogue's examples into shard files: here, or on Beam with a shard an element.

No image passes through Beam, so memory stays flat and the records keep the catalogue's order.
"""

import dataclasses
import json
import logging
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from leukemia_tf import work
from leukemia_tf.cache import content_hash
from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.catalogue.crops import Box, decode_part
from leukemia_tf.catalogue.images import read_bytes
from leukemia_tf.errors import UserError
from leukemia_tf.records.encoding import graph_bytes, png_bytes

TEXT_FEATURES = ("name", "patient", "source", "hash")
_SHARD_BYTES = 64 * 2**20
_SHARD_IMAGES = 2000


class Example(NamedTuple):
    file: str
    file_hash: str
    box: Box | None
    label: int
    texts: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Shard:
    """All that a worker needs to write one file."""

    path: str
    file_format: str
    examples: list[Example]
    bit_depth: int
    progress: tuple[int, int]
    """The examples before this shard, and in all."""


def plan_splits(
    catalogue: Catalogue, num_shards: int | None, most_examples: int | None
) -> dict[str, list[list[Example]]]:
    """The examples of each shard of each official split; `train` where there is none."""
    table, classes = catalogue.table, {name: at for at, name in enumerate(catalogue.classes)}
    splits = {}
    for split, rows in table.groupby(table.official.replace("", "train")):
        # In order of content: a reader that streams a shard does not meet one class after another.
        rows = rows.sort_values(["hash", "image"]).iloc[:most_examples]
        examples = [
            Example(
                f"{catalogue.root}/{row.file}",
                row.file_hash,
                catalogue.boxes.get(row.image),
                classes[row.label],
                (row.image, row.patient, row.source, row.hash),
            )
            for row in rows.astype(object).itertuples()
        ]
        needed = 1 + max(rows.file_size.sum() // _SHARD_BYTES, len(rows) // _SHARD_IMAGES)
        count = max(min(num_shards or needed, len(rows)), 1)
        ends = np.linspace(0, len(rows), count + 1).astype(int)
        splits[split] = [examples[ends[at] : ends[at + 1]] for at in range(count)]
    return splits


def write_shards(shards: list[Shard], runner: Any, options: Any) -> None:
    """Runs on the given Beam runner or options; with neither, in this process and offline."""
    # Workers get only the plans' paths: a Beam job's description has a size limit.
    plans = [f"{shard.path}.plan" for shard in shards]
    for plan, shard in zip(plans, shards, strict=True):
        Path(plan).write_text(json.dumps(vars(shard)))
    on_beam = runner or options
    if on_beam:
        _follow_on_beam(plans, runner, options)
    for plan in plans:
        if not on_beam:  # Starting it takes longer than writing a few thousand records.
            follow_plan(plan)
        if (refusal := Path(f"{plan}.refused")).exists():
            raise UserError(refusal.read_text(encoding="utf-8"))
        Path(plan).unlink()


def _follow_on_beam(plans: list[str], runner: Any, options: Any) -> None:
    beam = _import_beam()
    options = options or beam.options.pipeline_options.PipelineOptions(flags=[])
    # Beam's own default may download a runner; this one opens no socket.
    runner = runner or options.get_all_options().get("runner") or "FnApiRunner"
    in_order = runner == "FnApiRunner" and options.get_all_options()["direct_num_workers"] == 1
    try:
        pipeline = beam.Pipeline(runner=runner, options=options)
    except ValueError as error:
        raise UserError(f"--beam_pipeline_options: {error}") from error
    with pipeline:
        pipeline | beam.Create(plans, reshuffle=not in_order) | beam.Map(follow_plan)


def pipeline_options(text: str) -> Any:
    """Beam's options from `name=value,name=value`, as the `tfds` command spells them."""
    flags = [f"--{option.lstrip('-')}" for option in text.split(",") if option]
    return _import_beam().options.pipeline_options.PipelineOptions(flags=flags)


def _import_beam() -> Any:
    before = logging.root.manager.disable
    handlers = logging.root.handlers[:]
    logging.disable(logging.WARNING)  # On import, Beam warns of cloud clients that it lacks.
    try:
        import apache_beam
    finally:
        logging.disable(before)
        logging.root.handlers = handlers
    return apache_beam


def follow_plan(plan: str) -> None:
    """A worker's job. A user's mistake comes back as a file: Beam would retry it, and bury it."""
    try:
        _write_shard(Shard(**json.loads(Path(plan).read_text())))
    except (UserError, tf.errors.ResourceExhaustedError) as error:  # The latter: a full disk.
        Path(f"{plan}.refused").write_text(str(error), encoding="utf-8")


def _write_shard(shard: Shard) -> None:
    """Safe to repeat, as a cluster does with a slow or lost worker."""
    examples = [Example(*fields) for fields in shard.examples]
    adapter = tfds.core.file_adapters.ADAPTER_FOR_FORMAT[tfds.core.FileFormat(shard.file_format)]
    draft = Path(f"{shard.path}.{uuid.uuid4().hex}.incomplete")
    done, total = shard.progress
    batches = [examples[at : at + 16] for at in range(0, len(examples), 16)]
    encoded = work.in_threads(
        lambda batch: [_serialize(e, shard.bit_depth) for e in batch], batches
    )
    records = (record for batch in encoded for record in batch)
    shown = work.progress("Writing records", records, initial=done, total=total)
    adapter.write_examples(draft, enumerate(shown))
    draft.replace(shard.path)


def _serialize(example: Example, bit_depth: int) -> bytes:
    data = read_bytes(example.file)
    if content_hash(data) != example.file_hash:
        raise UserError(f"{example.file}: changed while the records were being built. Run again.")
    if example.box:
        image = png_bytes(decode_part(data, example.file, bit_depth, Box(*example.box)))
    else:
        image = graph_bytes(data, example.file, bit_depth)

    # Filled directly: TFDS's general serializer costs more than reading and hashing a JPEG.
    record = tf.train.Example()
    features = record.features.feature
    features["image"].bytes_list.value.append(image)
    features["label"].int64_list.value.append(example.label)
    for name, text in zip(TEXT_FEATURES, example.texts, strict=True):
        features[name].bytes_list.value.append(text.encode())
    return record.SerializeToString(deterministic=True)
