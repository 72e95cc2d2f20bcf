"""Everything that a training is asked to do, from flagfiles, flags or keyword arguments."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from absl import flags

from leukemia_tf.catalogue.spec import DataSpec, SplitSpec
from leukemia_tf.errors import UserError
from leukemia_tf.flags import check_flags, flag
from leukemia_tf.runs.recipe import Recipe

DEFAULT_RECIPE = "robust"
_Settings = TypeVar("_Settings")


@dataclasses.dataclass(frozen=True)
class Options:
    positive_class: str = flag(
        "", "The disease class, whose sensitivity is reported. Known data sets set their own."
    )
    strategy: str = flag(
        "default",
        "Train on one device, on all of this machine's, or on the cluster in TF_CONFIG.",
        choices=("default", "mirrored", "multi_worker"),
    )

    def __post_init__(self) -> None:
        check_flags(self)


SECTIONS = (DataSpec, SplitSpec, Recipe, Options)


@dataclasses.dataclass(frozen=True)
class Request:
    data: DataSpec
    split: SplitSpec
    recipe: Recipe
    options: Options

    @property
    def flags(self) -> dict[str, Any]:
        """Every setting, flat, as run.json holds it."""
        sections = dataclasses.asdict(self).values()
        return {
            name: list(value) if isinstance(value, tuple) else value
            for section in sections
            for name, value in section.items()
        }


def recipe_files() -> dict[str, Path]:
    """The flagfiles that ship with the package, by name."""
    package = Path(__file__).parents[1]
    # Inside the package in a wheel, and beside it in a checkout.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.cfg"))}


def define_flags(
    values: flags.FlagValues, sections: Iterable[type], only: Iterable[str] = ()
) -> None:
    """Makes a flag of each field of these dataclasses, or of `only` those."""
    definers: dict[type, Any] = {
        str: flags.DEFINE_string,
        int: flags.DEFINE_integer,
        float: flags.DEFINE_float,
        bool: flags.DEFINE_bool,
        list: flags.DEFINE_list,
    }
    for section in sections:
        for field in dataclasses.fields(section):
            if only and field.name not in only:
                continue
            text = field.metadata["help"]
            if choices := field.metadata.get("choices"):
                text = f"<{'|'.join(choices)}>: {text}"
            default = list(field.default) if isinstance(field.default, tuple) else field.default
            definers[type(default)](field.name, default, text, flag_values=values)


def parse(values: flags.FlagValues, arguments: Iterable[str]) -> list[str]:
    """Parses flags and flagfiles, and returns the other arguments."""
    try:
        return values(["leukemia-tf", *arguments])[1:]
    except (flags.Error, UnicodeDecodeError) as error:
        raise UserError(str(error).removeprefix("ERROR:: ")) from error


def given(values: flags.FlagValues) -> dict[str, Any]:
    """The flags that were set, as against left at their defaults."""
    return {name: values[name].value for name in values if values[name].present}


def from_flags(section: type[_Settings], values: Mapping[str, Any]) -> _Settings:
    """The dataclass of those `values` that are its fields; the others keep their defaults."""
    names = {field.name for field in dataclasses.fields(section)}  # type: ignore[arg-type]
    chosen = {name: value for name, value in values.items() if name in names}
    return section(**{k: tuple(v) if isinstance(v, list) else v for k, v in chosen.items()})


def resolve(recipe: str | os.PathLike | None = None, **settings: Any) -> Request:
    """The request that a recipe (a name or a flagfile) and the settings on top of it make.

    Both go on top of the model that `init_from` names, or stand alone if they name a `method`, or
    else go on top of the default recipe.
    """
    chosen = _parsed(recipe, settings)
    if chosen.get("init_from"):
        chosen = _adaptation(chosen)
    elif "method" not in chosen:
        chosen = _parsed(DEFAULT_RECIPE, {}) | chosen
    for name in ("images", "labels", "init_from"):
        if chosen.get(name):
            chosen[name] = os.path.abspath(os.path.expanduser(chosen[name]))
    return Request(*(from_flags(section, chosen) for section in SECTIONS))  # type: ignore[arg-type]


def _parsed(recipe: str | os.PathLike | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    values = flags.FlagValues()
    define_flags(values, SECTIONS)
    files = [recipe_file(name) for name in (recipe, settings.get("flagfile")) if name]
    rest = [_argument(k, v) for k, v in settings.items() if v is not None and k != "flagfile"]
    parse(values, [f"--flagfile={file}" for file in files] + rest)
    return given(values)


def recipe_file(recipe: str | os.PathLike) -> Path:
    shipped = recipe_files()
    if str(recipe) in shipped:
        return shipped[str(recipe)]
    if Path(recipe).is_file():
        return Path(recipe)
    names = ", ".join(name for name in shipped if not name.startswith("study_"))
    raise UserError(f"--recipe={recipe}: neither a flagfile nor one of {names}.")


def _argument(name: str, value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return f"--{name}={text}"


def _adaptation(settings: dict[str, Any]) -> dict[str, Any]:
    """The parent's recipe, gentle enough for a few dozen cells. Its structure cannot change."""
    from leukemia_tf.runs.folder import Run  # Imports pandas, which flag errors must not wait for.

    parent = from_flags(Recipe, Run.open(os.path.expanduser(settings["init_from"])).flags)
    if parent.method not in ("transfer", "3snet"):
        raise UserError(
            f"--init_from={settings['init_from']}: only a single network can be adapted, and this "
            f"run's method is {parent.method}."
        )
    inherited = dataclasses.asdict(parent)
    structure = {
        k: inherited[k] for k in ("method", "backbone", "image_size", "framing", "channels")
    }
    for name, value in structure.items():
        if _argument(name, settings.get(name, value)) != _argument(name, value):
            raise UserError(
                f"--init_from={settings['init_from']} was trained with {_argument(name, value)}, "
                f"which cannot change. Drop the recipe, or {_argument(name, settings[name])}."
            )
    gentle = {
        "name": f"{parent.name}, adapted",
        "epochs": 40,
        "head_epochs": 0,
        # Frozen batch norm cannot absorb the steps that trained batch norm does.
        "learning_rate": min(parent.learning_rate / 5, 5e-5),
        "schedule": "cosine",
        "batch_norm": "frozen",
        "target_sensitivity": 0.0,
    }
    return inherited | gentle | settings
