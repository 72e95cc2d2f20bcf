"""From recipes, flagfiles, flags and keyword arguments to a request."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from absl import flags

from leukemia_tf.catalogue.spec import DataSpec, SplitSpec
from leukemia_tf.errors import UserError
from leukemia_tf.runs.recipes import METHODS, AdaptedRecipe, users
from leukemia_tf.runs.request import Options, Request
from leukemia_tf.runs.settings import Augmented
from leukemia_tf.storage import BUILTIN

DEFAULT_RECIPE = "auto"
SECTIONS = (DataSpec, SplitSpec, Options, *METHODS.values())
# What an adapted model cannot change.
_STRUCTURE = ("method", "backbone", "image_size", "framing", "channels")


def recipe_files() -> dict[str, Path]:
    """The flagfiles that ship with the package, by name."""
    package = Path(__file__).parents[1]
    # Inside the package in a wheel, and beside it in a checkout.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.cfg"))}


def recipe_file(recipe: str | os.PathLike) -> Path:
    shipped = recipe_files()
    if str(recipe) in shipped:
        return shipped[str(recipe)]
    if Path(recipe).is_file():
        return Path(recipe)
    names = ", ".join(name for name in shipped if not name.startswith("study_"))
    raise UserError(f"--recipe={recipe}: neither a flagfile nor one of {names}.")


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
    fields: dict[str, list[dataclasses.Field]] = {}
    for section in sections:
        for field in dataclasses.fields(section):
            if not only or field.name in only:
                fields.setdefault(field.name, []).append(field)
    for name, namesakes in fields.items():
        field = next(each for each in namesakes if each.metadata["help"])
        text = field.metadata["help"]
        choices = [choice for each in namesakes for choice in each.metadata.get("choices", ())]
        if choices := list(dict.fromkeys(METHODS if name == "method" else choices)):
            text = f"<{'|'.join(choices)}>: {text}"
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        definers[type(default)](name, default, text, flag_values=values)


def show_default_recipe(values: flags.FlagValues) -> None:
    """For --help: each method's flag gets its real value, or else says who uses it."""
    used = resolve().flags
    for name, methods in users().items():
        if name in used:
            values.set_default(name, used[name])
        if len(methods) < len(METHODS):
            values[name].help += f" For {', '.join(methods)}."


def parse(values: flags.FlagValues, arguments: Iterable[str]) -> list[str]:
    """Parses flags and flagfiles, and returns the other arguments."""
    try:
        return values(["leukemia-tf", *arguments])[1:]
    except (flags.Error, UnicodeDecodeError) as error:
        raise UserError(str(error).removeprefix("ERROR:: ")) from error


def given(values: flags.FlagValues) -> dict[str, Any]:
    """The flags that were set, as against left at their defaults."""
    return {name: values[name].value for name in values if values[name].present}


def resolve(recipe: str | os.PathLike | None = None, **settings: Any) -> Request:
    """As `resolve_leniently`, but a setting that would do nothing is refused."""
    request, unused = resolve_leniently(recipe, **settings)
    refuse_unused(
        unused, f"this run (--method={request.recipe.method}, --split={request.split.split})"
    )
    return request


def refuse_unused(unused: Mapping[str, str], where: str) -> None:
    if unused:
        lines = "".join(f"\n  --{name} is for {who}" for name, who in unused.items())
        raise UserError(
            f"These flags would do nothing in {where}. Leave them out, or name a --recipe that "
            f"uses them.{lines}"
        )


def resolve_leniently(
    recipe: str | os.PathLike | None = None, **settings: Any
) -> tuple[Request, dict[str, str]]:
    """The request, and the settings that it does not use, each with who would.

    `settings` go on top of `flagfile` (a file, or its flags), which goes on top of `recipe`. All
    go on top of the model that `init_from` names, or stand alone if they name a `method`, or else
    go on top of the default recipe. What a file holds for another method or split is dropped.
    """
    flagfile = settings.pop("flagfile", None)
    layers = [_parsed(recipe), _parsed(flagfile), _parsed(settings)]
    chosen = layers[0] | layers[1] | layers[2]
    methods = [layer["method"] for layer in layers if "method" in layer]
    if chosen.get("init_from"):
        chosen = _adaptation(chosen)
    elif not methods:
        chosen = _parsed(DEFAULT_RECIPE) | chosen
    if len(set(methods)) > 1 and "name" not in layers[2]:
        chosen.pop("name", None)
    for name in ("images", "labels", "init_from"):
        if chosen.get(name) and (name, chosen[name]) != ("init_from", BUILTIN):
            chosen[name] = os.path.abspath(os.path.expanduser(chosen[name]))
    request = Request.of(chosen)
    deciding = [at for at, layer in enumerate(layers) if layer.keys() & {"method", "members"}]
    meant = {name for layer in layers[max(deciding, default=0) :] for name in layer}
    meant = (meant - request.split.idle().keys()) | layers[2].keys()
    return request, {name: who for name, who in request.idle.items() if name in meant}


def _parsed(source: str | os.PathLike | Mapping[str, Any] | None) -> dict[str, Any]:
    if not source:
        return {}
    values = flags.FlagValues()
    define_flags(values, SECTIONS)
    if isinstance(source, Mapping):
        parse(
            values, [_argument(name, value) for name, value in source.items() if value is not None]
        )
    else:
        parse(values, [f"--flagfile={recipe_file(source)}"])
    return given(values)


def _argument(name: str, value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
    return f"--{name}={text}"


def _adaptation(settings: dict[str, Any]) -> dict[str, Any]:
    """A correction of the parent's head; or, given a network's flags, its fine-tuning."""
    from leukemia_tf.runs.folder import Run  # Imports pandas, which flag errors must not wait for.

    parent = Run.open(os.path.expanduser(settings["init_from"])).recipe
    trains = settings.keys() & (users().keys() - dataclasses.asdict(AdaptedRecipe()).keys())
    if settings.get("method", "" if trains else "adapted") == "adapted":
        return {
            "method": "adapted",
            "name": f"{parent.name}, adapted",
            "finder": parent.finder,
        } | settings
    if not isinstance(parent, Augmented):
        raise UserError(
            f"--init_from={settings['init_from']}: its method is {parent.method}, which cannot be "
            "fine-tuned. Leave out the recipe and its flags, and the head alone is adapted."
        )
    inherited = dataclasses.asdict(parent)
    for name in inherited.keys() & _STRUCTURE:
        was, now = _argument(name, inherited[name]), _argument(name, (inherited | settings)[name])
        if was != now:
            raise UserError(
                f"--init_from={settings['init_from']} was trained with {was}, which cannot change. "
                f"Drop the recipe, or {now}."
            )
    gentle = {
        "name": f"{parent.name}, adapted",
        "epochs": 40,
        "head_epochs": 0,
        # Frozen batch norm cannot absorb the steps that trained batch norm does.
        "learning_rate": min(inherited["learning_rate"] / 5, 5e-5),
        "schedule": "cosine",
        "batch_norm": "frozen",
        "target_sensitivity": 0.0,
        "strategy": "default",
    }
    return inherited | gentle | settings
