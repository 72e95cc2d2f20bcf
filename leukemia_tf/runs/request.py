"""Everything that a training is asked to do."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from leukemia_tf.catalogue.spec import DataSpec, SplitSpec
from leukemia_tf.flags import flag, from_flags
from leukemia_tf.runs.recipes import idle_flags, recipe_of
from leukemia_tf.runs.settings import Recipe

# Where the files are and how the work is spread do not make a run another one.
# Nor does the finder: a run goes on with the one that it began with.
_INCIDENTAL = (
    "finder",
    "images",
    "labels",
    "skip_bad",
    "beam_pipeline_options",
    "strategy",
    "name",
)


@dataclasses.dataclass(frozen=True)
class Options:
    positive_class: str = flag(
        "", "The disease class, whose sensitivity is reported. Known data sets set their own."
    )


@dataclasses.dataclass(frozen=True)
class Request:
    data: DataSpec
    split: SplitSpec
    recipe: Recipe
    options: Options

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> "Request":
        """A flag that is absent, as a new one is from an older run, has its default."""
        data, split = from_flags(DataSpec, flags), from_flags(SplitSpec, flags)
        return cls(data, split, recipe_of(flags), from_flags(Options, flags))

    @property
    def idle(self) -> dict[str, str]:
        """The flags that would do nothing here, each with who uses it."""
        return self.split.idle() | idle_flags(self.recipe)

    @property
    def flags(self) -> dict[str, Any]:
        """Every setting that has an effect, flat, as run.json holds it."""
        idle = self.idle
        return {
            name: list(value) if isinstance(value, tuple) else value
            for section in dataclasses.asdict(self).values()
            for name, value in section.items()
            if name not in idle
        }

    def identity(self, also: Collection[str] = ()) -> dict[str, Any]:
        """The flags that make it this run and no other, with `also`."""
        return {k: v for k, v in self.flags.items() if k not in _INCIDENTAL or k in also}
