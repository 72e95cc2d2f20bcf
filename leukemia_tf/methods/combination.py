"""What an ensemble and a multilevel network share: members, fitted on the same fold."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from leukemia_tf.errors import UserError
from leukemia_tf.framing.frames import Framing
from leukemia_tf.methods import hardware
from leukemia_tf.methods.contract import Member
from leukemia_tf.methods.network import Network
from leukemia_tf.methods.registry import new_method
from leukemia_tf.runs.recipes import as_stored, recipe_of
from leukemia_tf.runs.tables import read_json, write_json

_RECIPES = "members.json"


class Combination(Network):
    """The stored model holds its own copy of each member, so the members' runs may be deleted."""

    # What a member must be, and how a message says so.
    member_type: type[Network] = Network  # type: ignore[type-abstract]
    member_kind = "a Keras network"

    members: list[Network]

    @property
    def framing(self) -> Framing:
        return dataclasses.replace(self.members[0].framing, finder=self._finder)

    @property
    def _finder(self) -> str:
        first = self.members[0].framing
        return first.finder if first.kind == "cell" else self.recipe.finder

    def adopt(self, members: Sequence[Member]) -> None:
        if len(members) < 2:
            raise UserError(
                f"--method={self.recipe.method} needs two or more --members: run folders, or "
                "BACKBONE+AUGMENT as in densenet121+all,vgg16+flip."
            )
        self.members = []
        for member in members:
            method = member.method
            if not isinstance(method, self.member_type):
                raise UserError(
                    f"--members: {member.name} has --method={method.recipe.method}, and each "
                    f"member must be {self.member_kind}."
                )
            self.members.append(method)
            if method.classes != self.classes:
                raise UserError(f"--members: {member.name} was trained on other classes.")
            if _frames(method.framing) != _frames(self.framing):
                raise UserError(
                    f"--members must see the same frames, but {members[0].name} has "
                    f"{_flags(self.framing)} and {member.name} has {_flags(method.framing)}."
                )

    def save(self, folder: Path) -> None:
        write_json([dataclasses.asdict(m.recipe) for m in self.members], folder / _RECIPES)
        for index, member in enumerate(self.members):
            (folder / f"member-{index}").mkdir()
            member.save(folder / f"member-{index}")

    def load(self, folder: Path) -> None:
        recipes = read_json(folder / _RECIPES)
        if not isinstance(recipes, list) or not all(isinstance(each, dict) for each in recipes):
            raise UserError(f"{folder / _RECIPES}: this is not a list of recipes.")
        members = []
        for index, flags in enumerate(recipes):
            method = new_method(recipe_of(as_stored(flags)), self.classes)
            method.load(folder / f"member-{index}")
            members.append(Member(f"member-{index}", method, []))
        self.adopt(members)
        with hardware.precision("float32"):
            self.network = self.build()


def _frames(framing: Framing) -> Framing:
    """Only `cell` frames depend on the finder."""
    return framing if framing.kind == "cell" else Framing(framing.size, framing.kind)


def _flags(framing: Framing) -> str:
    return f"--image_size={framing.size} --framing={framing.kind} --finder={framing.finder}"
