"""Lays arrays out as a model file declares them, so that a twin may reorder axes or use long form."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .draws import Arrays

CELL = "Cell"  # a twin's dimension for the cells of a table in long form


@dataclass(frozen=True)
class Declared:
    dims: list[str]
    type: str


def declarations(model: Path) -> dict[str, Declared]:
    found = re.findall(r"^data (\w+)\[(.*)\]: (\w+)", model.read_text(), re.MULTILINE)
    return {name: Declared(dims.split(", "), kind) for name, dims, kind in found}


def take(arrays: Arrays, model: Path, along: str, part: slice) -> Arrays:
    """The model's data, at some positions of one dimension."""
    return {
        name: arrays[name][tuple(part if dim == along else slice(None) for dim in declared.dims)]
        for name, declared in declarations(model).items()
    }


def rearrange(arrays: Arrays, model: Path, twin: Path) -> Arrays:
    """The model's data, as its twin declares them."""
    before, after = declarations(model), declarations(twin)
    result = {}
    for name in before:
        old, new, array = before[name].dims, after[name].dims, arrays[name]
        if new == [CELL]:
            result[name] = array.ravel()
            positions = dict(zip(old, np.indices(array.shape), strict=True))
            result |= {
                factor: positions[after[factor].type].ravel() for factor in after if factor not in before
            }
        else:
            result[name] = array if new == old else array.transpose([old.index(dim) for dim in new]).copy()
    return result


def with_gaps(arrays: Arrays, model: Path) -> Arrays:
    """A fifth of the observed numbers left out, to be predicted, unless a guide needs them."""
    text, random = model.read_text(), np.random.default_rng(0)
    observed = [] if "\nguide " in text else re.findall(r"^observe (\w+)", text, re.MULTILINE)
    return arrays | {
        name: np.where(random.random(arrays[name].shape) < 0.2, np.nan, arrays[name])
        for name, declared in declarations(model).items()
        if name in observed and declared.type in ("real", "count", "binary")
    }


def save(arrays: Arrays, stem: Path) -> Path:
    """Writes columns of one length as CSV, as users have them, and anything else as .npz."""
    if {array.shape for array in arrays.values()} != {(len(next(iter(arrays.values()))),)}:
        np.savez(stem.with_suffix(".npz"), **arrays)  # type: ignore[arg-type, unused-ignore]
        return stem.with_suffix(".npz")
    path = stem.with_suffix(".csv")
    np.savetxt(
        path, np.column_stack(list(arrays.values())), "%.17g", ",", header=",".join(arrays), comments=""
    )
    return path
