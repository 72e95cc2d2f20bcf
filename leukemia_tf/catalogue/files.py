"""Lists a folder, and tells its images from its other files."""

import os
import zipfile
from pathlib import Path

from leukemia_tf.catalogue.images import FORMAT_NAMES, has_image_header
from leukemia_tf.errors import UserError

# Such a file is an image whatever it holds, so that a damaged one is reported and not passed over.
_IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".jp2", ".avif"}
)
_ARCHIVE_SUFFIXES = frozenset({".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".7z", ".rar"})
_ARRAY_SUFFIXES = frozenset({".npz", ".npy", ".h5", ".hdf5", ".mat"})
_SYSTEM_FILES = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"})


def is_image(path: Path) -> bool:
    """The one check of what an image file is: by its extension, or else by its content."""
    return path.suffix.lower() in _IMAGE_SUFFIXES or has_image_header(path)


def why_not_an_image(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in _ARRAY_SUFFIXES:
        return "a file of arrays; save each picture in it as a PNG file"
    if suffix in _ARCHIVE_SUFFIXES or (not suffix and zipfile.is_zipfile(path)):
        return "an archive; unpack it"
    return f"not a {FORMAT_NAMES} image"


def image_folder(images: str | os.PathLike) -> Path:
    """The folder that --images names."""
    root = Path(images).expanduser().absolute()
    if root.is_file():
        kind = "one image" if is_image(root) else why_not_an_image(root)
        raise UserError(f"--images={images} is {kind}. Name a folder of images.")
    if not root.is_dir():
        raise UserError(f"--images={images}: no such folder.")
    return root


def shown_name(name: str) -> str:
    """The records and tables hold UTF-8, which the names of some old archives are not."""
    return os.fsencode(name).decode(errors="replace")


def find_files(root: Path) -> list[str]:
    """Sorted posix paths of the files below `root`, but for hidden and system files.

    Links are followed, unless they lead back to a folder that holds them.
    """
    found: list[str] = []

    def walk(folder: str, prefix: str, above: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in above:
            return
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            raise UserError(f"{folder}: cannot be listed ({error.strerror}).") from error
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILES:
                continue
            if entry.is_dir():
                walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            elif entry.is_file() or entry.is_symlink():  # A broken link is reported when read.
                found.append(prefix + entry.name)

    walk(str(root), "", frozenset())
    return sorted(found)
