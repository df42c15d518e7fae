"""Conditional settings: checking each `when`, and settling those that no longer vary."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from parfocal.dimensions import Dimension
from parfocal.errors import InputError, suggest
from parfocal.space import Settings


def settled(search: dict[str, Dimension], constants: Settings) -> dict[str, Dimension]:
    """The searched settings that can apply, each after those on which it depends.

    `constants` has the values of the settings that are not searched.
    """
    if not any(dimension.when for dimension in search.values()):
        return search
    try:
        order = [*TopologicalSorter({name: d.when for name, d in search.items()}).static_order()]
    except CycleError as error:
        names = " and ".join(error.args[1][1:])
        raise InputError(f"the conditions of {names} form a circle. Remove a when.") from None
    kept: dict[str, Dimension] = {}
    for name in filter(search.__contains__, order):
        dimension = search[name]
        for parent, values in dimension.when.items():
            _check(name, parent, values, search, constants)
        varying = {parent: on for parent, on in dimension.when.items() if parent in search}
        steady = dimension.when.keys() - varying
        if varying.keys() <= kept.keys() and all(constants[p] in dimension.when[p] for p in steady):
            kept[name] = replace(dimension, when=varying)
    return kept


def _check(
    name: str, parent: str, values: list[object], search: dict[str, Dimension], constants: Settings
) -> None:
    if parent not in search | constants:
        hint = suggest(parent, search | constants)
        raise InputError(f"{name} depends on {parent}, which is no setting. {hint}")
    if not values:
        raise InputError(f"{name} would never apply. Give its when a value of {parent}.")
    if dimension := search.get(parent):
        if dimension.is_continuous:
            raise InputError(f"{name} depends on {parent}, which is {dimension.kind}. Use choice.")
        for value in values:
            if dimension.nearest(value) != value:
                raise InputError(f"{name} needs {parent} to be {value!r}, but that is {dimension}.")
