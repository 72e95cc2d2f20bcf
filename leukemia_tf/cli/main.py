"""`leukemia-tf TOOL`, which is also `python tools/TOOL.py`."""

import atexit
import errno
import gc
import io
import re
import sys
from collections.abc import Sequence
from typing import cast

from absl import flags

from leukemia_tf import __version__
from leukemia_tf.cli.tools import TOOLS, Tool
from leukemia_tf.errors import UserError
from leukemia_tf.runs.flagfiles import (
    DEFAULT_RECIPE,
    SECTIONS,
    given,
    parse,
    recipe_files,
    show_default_recipe,
)

_HELP = {"--help", "-h", "--helpshort", "--helpfull", "help"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a tool and returns its exit status: 2 for a user's mistake, 130 after Ctrl-C."""
    if arguments is None:
        # Importing and tracing make millions of lasting objects, which Python keeps rescanning.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if name in TOOLS:
            _run(name, TOOLS[name], rest)
        elif name == "--version":
            print(__version__)
        elif name in _HELP:
            print(_overview())
        else:
            raise UserError(f"There is no tool {name!r}.\n{_overview()}")
    except UserError as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        print("\nStopped. The same command resumes.", file=sys.stderr)
        return 130
    except Exception as error:
        if cause := _machine_fault(error):
            return _fail(f"{cause}\nNothing finished is lost: the same command resumes.")
        raise
    return 0


def _run(name: str, tool: Tool, arguments: list[str]) -> None:
    values = flags.FlagValues()
    values.set_gnu_getopt(True)
    tool.define(values)
    if (_HELP - {"help"}) & set(arguments):
        if tool.sections == SECTIONS:
            show_default_recipe(values)
        described = values.get_help(include_special_flags=False).partition(":\n")[2]
        print(f"leukemia-tf {name}: {tool.summary}\n\n  leukemia-tf {name} {tool.usage}\n")
        if "recipe" in tool.own:
            print(f"Recipes (the default is {DEFAULT_RECIPE}):", *_recipes(name), "", sep="\n")
        print(f"Flags (--flagfile=FILE reads them from a file):\n{described}")
        return
    positional = parse(values, arguments)
    settings = given(values)
    if positional and not tool.takes_arguments:
        raise UserError(f"Unexpected {positional[0]!r}. Use: leukemia-tf {name} {tool.usage}")
    for needed in tool.required:
        if not settings.get(needed):
            raise UserError(f"--{needed} is needed. Use: leukemia-tf {name} {tool.usage}")
    if tool.sections == SECTIONS:
        settings = _with_flagfile_apart(tool, arguments, settings)
    tool.run(*positional, **settings)


def _with_flagfile_apart(tool: Tool, arguments: list[str], settings: dict) -> dict:
    """What only a flagfile sets goes under `flagfile`, since a file may serve several methods."""
    values = flags.FlagValues()
    values.set_gnu_getopt(True)
    tool.define(values)
    parse(values, [re.sub(r"^--?flagfile\b", "--undefok", argument) for argument in arguments])
    direct = {*given(values), *tool.own, *tool.required}
    filed = {name: value for name, value in settings.items() if name not in direct}
    return {name: value for name, value in settings.items() if name in direct} | {"flagfile": filed}


def _recipes(tool: str) -> list[str]:
    """Each with the first sentence of its file."""
    lines = []
    for name, file in recipe_files().items():
        if tool != "train" or not name.startswith("study_"):
            opening = file.read_text().splitlines()[0].removeprefix("# ")
            lines.append(f"  {name:<19} {re.split(r'(?<!al)[.] ', opening)[0].rstrip('.')}")
    return lines


def _overview() -> str:
    lines = [f"  {name:<9} {tool.summary}" for name, tool in TOOLS.items()]
    return "\n".join(["leukemia-tf TOOL [--help]", *lines])


def _machine_fault(error: Exception) -> str:
    """A full disk or a forbidden folder. TensorFlow and HDF5 wrap these in errors of their own."""
    if "No space left on device" in str(error):
        return f"The disk is full: {error}"
    forbidden = (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EDQUOT, errno.EFBIG)
    return str(error) if isinstance(error, OSError) and error.errno in forbidden else ""


def _fail(message: str) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return 2
