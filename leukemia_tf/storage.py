"""Where records live, and how a file is written whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

# The empty file that is written last into a finished run or fold.
COMPLETE = "COMPLETE"
DRAFT = ".draft-"
# The weights that come with the package, and the name that stands for its model.
SHIPPED = Path(__file__).with_name("shipped")
BUILTIN = "builtin"


def data_dir() -> Path:
    """The folder that holds the records: TFDS's own."""
    return Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()


@contextlib.contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yields a hidden sibling path that becomes `target` if the block succeeds.

    The block may make it a file, or a folder if `target` does not exist yet.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(target, target.parent) as draft:
        yield draft
        draft.replace(target)


@contextlib.contextmanager
def draft_of(target: Path, folder: Path) -> Iterator[Path]:
    """An unused, hidden path in `folder`. Whatever is left there after the block is deleted."""
    # Libraries go by the end of a name, and the whole of it may be as long as a name can be.
    draft = folder / f"{DRAFT}{uuid.uuid4().hex[:8]}-{target.name[-40:]}"
    try:
        yield draft
    finally:
        discard(draft)


def discard(draft: Path) -> None:
    if draft.is_dir() and not draft.is_symlink():
        shutil.rmtree(draft)
    else:
        draft.unlink(missing_ok=True)


def link_or_copy(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # Some file systems have no hard links, and none has them to another.
        shutil.copy(source, target)
