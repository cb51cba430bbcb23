"""Draws a sample from a study, with `tacit simulate`."""

import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from . import program
from .model import Model, Statement
from .signals import law_of, signals
from .study import Arrays, Sample, Study
from .values import fill

LIMIT = 60
SUPPORTS = {
    "beta": "probability",
    "dirichlet": "simplex",
    "gamma": "positive",
    "half_cauchy": "positive",
    "inverse_wishart": "covariance",
    "log_normal": "positive",
}


class SimulationError(Exception):
    """The program could not draw from a study."""


def stream(seed: int, name: str) -> Generator:
    """Each name has numbers of its own, so an edit changes only what it touches."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def as_param(latent: Statement) -> Statement:
    return Statement("param", latent.name, latent.dims, SUPPORTS.get(law_of(latent).function, "real"))


def given_values(study: Study, seed: int) -> Arrays:
    given: Arrays = {}
    for declared in study.model.of("data", "param", "latent"):
        if (name := declared.name) in study.values:
            dims = (*declared.dims, declared.type) if declared.type in study.sizes else declared.dims
            given[name] = fill(study.values[name], stream(seed, name), tuple(study.sizes[d] for d in dims))
    return given


def as_path(model: Model, observe: Statement) -> Model:
    """An autoregression must be a latent for its whole path to be drawn."""
    data, law = model[observe.name], law_of(observe)
    axes = (f"{observe.axes[0]} in {data.dims[0]}", *data.dims[1:])
    law = law.with_argument(0, f"if {observe.where} then {law.arguments[0]} else 0")
    return model.swapping(data).swapping(observe, Statement("latent", data.name, axes, law=law))


def generative_model(study: Study) -> Model:
    """The model with its sizes fixed, latents that have given values held, and its signals as outputs."""
    model, derived = study.model, study.base.derived
    if derived:
        drawn = Model.parse(derived.declaration).statements[0]
        model = model.swapping(model[drawn.name], drawn).swapping(model[derived.source])
    for output in model.of("output"):
        model = model.swapping(output, replace(output, kind="let"))
    for dim in model.of("dim"):
        if not dim.value:
            model = model.swapping(dim, replace(dim, value=str(study.sizes[dim.name])))
    for latent in model.of("latent"):
        if latent.name in study.values:
            model = model.swapping(latent, as_param(latent))
    for observe in model.of("observe"):
        if observe.uses(observe.name):
            model = as_path(model, observe)
    for signal in signals(study.base, study.model):
        model = model.adding(
            signal.output(signal.name, signal.centre), signal.output(f"{signal.name}_noise", signal.noise)
        )
    return model


def draw(study: Study, seed: int, folder: Path) -> Arrays:
    model = generative_model(study)
    given = given_values(study, seed)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "generative.tacit").write_text(str(model), encoding="utf-8")
    program.save(folder / "given.npz", given)
    sources = [
        ("" if model[name].kind == "data" else "--set=") + f"{name}=given.npz:{name}" for name in given
    ]
    words = ["simulate", "generative.tacit", *sources, f"--seed={seed}", "-o", "drawn.npz", "--force"]
    done = program.run(words, folder, LIMIT)
    if done.failure or done.timed_out:
        raise SimulationError(done.failure or "timed out")
    with np.load(folder / "drawn.npz") as archive:
        arrays = dict(archive) | given
    if derived := study.base.derived:
        arrays |= derived.invert(arrays, stream(seed, derived.source))
    return arrays


def simulate(study: Study, seed: int, folder: Path) -> Sample:
    base, model = study.base, study.model
    arrays = given_values(study, seed) if base.steps else draw(study, seed, folder)
    dims = {
        s.name: s.dims for s in model.of("data", "param", "latent") if s.name in arrays and not s.is_function
    }
    for signal in signals(base, model):
        dims |= {signal.name: signal.dims, f"{signal.name}_noise": signal.dims}
        model = model.adding(signal.output(signal.name, signal.centre))
    return Sample(model, {name: arrays[name] for name in dims}, dims)
