"""What the names of files and folders say: a split, no label, a mask, a version of a picture."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from leukemia_tf.catalogue.identity import is_missing
from leukemia_tf.errors import UserError

_SPLIT = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<validation>val(?:id(?:ation)?)?|dev)|(?P<test>test(?:ing)?))"
    r"(?:set|data|images|[ab]|\d+|[ _-].+)?|fold[ _-]?(?P<fold>\d+)",
    re.IGNORECASE,
)
_UNLABELLED = re.compile(
    r"(?:no|not|un|non|without)[ _-]?(?:label|annotat|class|sort|assign|categor|diagnos|tag)\w*"
    r"|to[ _-]?(?:be[ _-]?)?(?:do|label\w*|sort\w*)|tbd|pending",
    re.IGNORECASE,
)
_MASK_WORD = r"masks?|seg|segmentations?|gt|ground[ _-]?truths?|labels?|outlines|flows|d[pP]"
_MASK_ENDING = re.compile(rf"(?:[ _.-][a-z]+)??[ _.-](?:{_MASK_WORD})$", re.IGNORECASE)
_MASK_START = re.compile(rf"^(?:{_MASK_WORD})[ _-]", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"(?:^|[/ _-])(?:masks?|gt|ground[ _-]?truths?)/", re.IGNORECASE)

_ROBOFLOW = re.compile(r"(.+?)[_-](?:jpe?g|png|bmp|tiff?)\.rf\.[0-9a-z]+", re.IGNORECASE)
_AUGMENTOR = re.compile(r".+_original_(.+)\.\w{3,4}_[0-9a-f-]{36}")
_CHANGE = (
    r"(?:aug(?:mented)?|rot(?:ated?)?|[hv]?flip(?:ped)?[hv]?|mirror(?:ed)?|zoom(?:ed)?|"
    r"shift(?:ed)?|copy)[ _-]?\d*"
)
_CHANGED = re.compile(rf"(?:{_CHANGE}[ _-])*(.*?\d.*?)(?:[ _-]+{_CHANGE})*", re.IGNORECASE)
_MOST_VERSIONS = 100


def composed(text: str) -> str:
    """macOS stores é as two characters and a spreadsheet as one."""
    return unicodedata.normalize("NFC", text)


def split_name(text: str) -> str:
    """train, validation, test or fold_N; "" if the text names no split."""
    match = _SPLIT.fullmatch(text)
    if not match:
        return ""
    return f"fold_{match['fold']}" if match["fold"] else str(match.lastgroup)


def class_names(labels: Iterable[str]) -> dict[str, str]:
    """The class that each label means; "" if it says that there is none."""
    labels = set(labels)
    names = {label: re.sub(r"^(\d+)[.,]0+$", r"\1", composed(label)) for label in labels}
    absent = {name for name in labels if is_missing(name) or _UNLABELLED.fullmatch(name.strip("_"))}
    return names | dict.fromkeys(absent - ({"-"} if "+" in labels else set()), "")


def refuse_near_twins(where: Path, kind: str, values: Iterable[str]) -> None:
    """`ALL` and `all` would be two classes."""
    spellings: dict[str, str] = {}
    for value in sorted(set(values)):
        plain = unicodedata.normalize("NFKC", value).casefold().strip(". ")
        other = spellings.setdefault(plain, value)
        if other != value:
            raise UserError(
                f"{where}: the {kind}s '{other}' and '{value}' are nearly the same. Spell them "
                "alike if they are one, or rename one."
            )


def named_masks(images: Sequence[str]) -> dict[str, str]:
    """The images that are named as another one's mask, each with that cause."""
    stems = {name: _stem(name) for name in images}
    originals = {stem: name for name, stem in stems.items() if not _MASK_FOLDER.search(name)}
    masks = {}
    for name, stem in stems.items():
        shorter = [_MASK_START.sub("", stem)]
        if ending := _MASK_ENDING.search(stem):
            shorter += [stem[: ending.start()], re.sub(r"[ _.-][a-zA-Z]+$", "", stem)]
        meant = [each for each in shorter if each != stem or _MASK_FOLDER.search(name)]
        if original := next((originals[each] for each in meant if each in originals), None):
            masks[name] = f"a mask of {original}"
    return masks


def named_versions(images: Sequence[str], labels: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of rows whose names say that augmenting one picture made both."""
    families = collections.defaultdict(list)
    changed = set()
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        stem = _stem(image)
        match = _ROBOFLOW.fullmatch(stem) or _AUGMENTOR.fullmatch(stem) or _CHANGED.fullmatch(stem)
        original = match[1] if match else stem
        # Many folders hold a 1.jpg. Only Roboflow and Augmentor move a picture's versions apart.
        folder = image.rpartition("/")[0] if not match or match.re is _CHANGED else ""
        families[label, folder, original].append(row)
        if original != stem:
            changed.add((label, folder, original))
    kept = (families[key] for key in sorted(changed) if len(families[key]) <= _MOST_VERSIONS)
    return [(rows[0], row) for rows in kept for row in rows[1:]]


def _stem(name: str) -> str:
    file = name.rpartition("/")[2]
    return file.rpartition(".")[0] or file
