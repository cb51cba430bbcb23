"""Edits to a sample that is already drawn. Each yields a name and a sample wherever it applies."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from .model import Model, Statement, parse_call
from .signals import law_of, signals
from .simulate import as_param
from .study import Arrays, Base, Sample
from .values import Array

Samples = Iterator[tuple[str, Sample]]

UNITS = {"tiny": 1e-6, "huge": 1e6}
FAR = 1e6  # from zero, in sds of the data
GAPS = 0.15


def weak_prior(sample: Sample, param: Statement) -> str:
    """What a researcher who knows a param's rough size would write."""
    truth = sample.arrays[param.name]
    if param.type == "real":
        return f"normal(0, {3 * np.sqrt(np.mean(truth**2)):.1g})"
    if param.type == "positive":
        return f"log_normal({np.mean(np.log(truth)):.0f}, {1 + np.std(np.log(truth)):.0f})"
    if param.type == "covariance":
        size = np.mean(np.diagonal(truth, axis1=-2, axis2=-1))
        return f"inverse_wishart({truth.shape[-1] + 2}, {size:.1g} * identity({param.dims[-1]}))"
    by_type = {"simplex": "dirichlet(2)", "probability": "beta(2, 2)", "correlation": "lkj(2)"}
    return by_type.get(param.type, f"categorical([1 for level in {param.type}])")


def plain_params(sample: Sample) -> list[Statement]:
    return [s for s in sample.model.of("param") if s.name in sample.arrays and not s.law]


def to_latent(_: Base, sample: Sample, random: Generator) -> Samples:
    """One param, picked by the seed, gets a posterior."""
    params = plain_params(sample)
    for place in random.permutation(len(params))[:1]:
        param = params[place]
        latent = Statement("latent", param.name, param.axes, law=parse_call(weak_prior(sample, param)))
        yield param.name, replace(sample, model=sample.model.swapping(param, latent))


def with_channel_noise_known(model: Model) -> Model:
    """Beside free values for each row, one channel's sd could go to 0, with an unbounded likelihood."""
    laws = [law_of(observe) for observe in model.of("observe")]
    sds = [law.arguments[1].partition("[")[0] for law in laws if law.function == "normal"]
    for param in model.of("param"):
        if param.name in sds and param.axes:
            model = model.swapping(param, replace(param, kind="data"))
    return model


def optimised(model: Model, latent: Statement) -> Model:
    """A discrete latent keeps its prior. A continuous one loses it, as the prior's scale would vanish."""
    law = law_of(latent)
    if law.function != "categorical":
        return with_channel_noise_known(model.swapping(latent, as_param(latent)).without_unused())
    if not latent.uses(latent.name):
        return model.swapping(latent, replace(latent, kind="param", type="K"))
    (axis,) = latent.axes
    link = f"factor link[{axis}] = logpdf({law}, {latent.name}[{axis.split()[0]}])"
    return model.swapping(latent, Statement("param", latent.name, latent.dims, "K")).adding(link)


def to_param(_: Base, sample: Sample, random: Generator) -> Samples:
    """One latent, picked by the seed, is optimised."""
    latents = [s for s in sample.model.of("latent") if s.name in sample.arrays]
    latents = [s for s in latents if law_of(s).function == "categorical" or not s.uses(s.name)]
    for place in random.permutation(len(latents))[:1]:
        yield latents[place].name, replace(sample, model=optimised(sample.model, latents[place]))


def param_priors(_: Base, sample: Sample, __: Generator) -> Samples:
    """Every continuous param gets a prior."""
    model = sample.model
    for param in plain_params(sample):
        if sample.arrays[param.name].dtype.kind == "f":
            model = model.swapping(param, replace(param, law=parse_call(weak_prior(sample, param))))
    if model != sample.model:
        yield "", replace(sample, model=model)


def output(base: Base, sample: Sample, _: Generator) -> Samples:
    """The probability that each cell's signal is above a threshold. It must leave the fit alone."""
    for signal in signals(base, sample.model)[:1]:
        line = f"output above = {signal.name} > {np.median(sample.arrays[signal.name]):.3g}"
        yield "", replace(sample, model=sample.model.adding(line), shift=0)


def gaps(_: Base, sample: Sample, random: Generator) -> Samples:
    """Scattered cells are missing, in observed data that the model reads nowhere else but in a guide."""
    gapped: Arrays = {}
    for name in (observe.name for observe in sample.model.of("observe")):
        if name in sample.arrays and all(user.kind == "guide" for user in sample.model.users(name)):
            gapped[name] = np.where(
                random.random(sample.arrays[name].shape) < GAPS, np.nan, sample.arrays[name]
            )
    if gapped:
        yield "", sample.updated(gapped)


def units(base: Base, sample: Sample, random: Generator) -> Samples:
    """Observed data in tiny and in huge units, and each covariate in one of them."""
    for name, powers in base.units.items():
        signal, noise = f"{name}_signal", f"{name}_signal_noise"
        observed = signal in sample.arrays
        for label in UNITS if observed else [str(random.choice(list(UNITS)))]:
            unit, moved = UNITS[label], {name: 1, **powers} | ({signal: 1, noise: 1} if observed else {})
            cells = np.count_nonzero(sample.arrays[noise]) if observed else 0
            scaled = {key: sample.arrays[key] * unit**power for key, power in moved.items()}
            yield f"{name}_{label}", sample.updated(scaled, float(-cells * np.log(unit)))


def offset(base: Base, sample: Sample, _: Generator) -> Samples:
    """Observations or a covariate far from zero."""
    arrays = sample.arrays
    for name in [s.name for s in sample.model.of("observe")[:1] if base.intercept]:
        if sample.model[name].type == "real":
            far = FAR * np.std(arrays[name])
            yield (
                name,
                sample.updated(
                    {key: arrays[key] + far for key in (name, f"{name}_signal", *base.intercept)}, 0
                ),
            )
    for name, line in base.origins.items():
        far = np.round(FAR * np.std(arrays[name]))
        moved = {line[0]: arrays[line[0]] - far * arrays[line[1]].sum()} if line else {}
        # An intercept that is a param cannot follow slopes that are integrated out, so the objective changes.
        same = not line or sample.model[line[1]].kind == "param"
        yield name, sample.updated({name: arrays[name] + far, **moved}, 0 if same else None)


def random_slope(base: Base, sample: Sample, _: Generator) -> Samples:
    """The covariate under a random slope is a calendar year, or is in seconds instead of days."""
    if base.random_slope:
        name, mean, covariance, effects = base.random_slope
        for label, origin, unit in (("year", 2000, 1), ("seconds", 0, 86_400)):
            arrays, change = sample.arrays, np.array([[1, -origin / unit], [0, 1 / unit]])
            moved = {key: arrays[key] @ change.T for key in (mean, effects)}
            moved |= {name: origin + unit * arrays[name], covariance: change @ arrays[covariance] @ change.T}
            yield label, sample.updated(moved, 0)


def reordered(sample: Sample, dim: str, order: Array) -> Sample:
    arrays = dict(sample.arrays)
    for name, dims in sample.dims.items():
        for axis in (axis for axis, own in enumerate(dims) if own == dim):
            arrays[name] = np.take(arrays[name], order, axis)
    return sample.updated(arrays, 0)


def shuffled(base: Base, sample: Sample, random: Generator) -> Samples:
    """The rows in another order. A factor's levels follow, as they are numbered by first appearance."""
    if base.ordered:
        return
    name = next(name for name, dims in sample.dims.items() if base.rows in dims)
    count = sample.arrays[name].shape[sample.dims[name].index(base.rows)]
    sample = reordered(sample, base.rows, random.permutation(count))
    unsized = [dim.name for dim in sample.model.of("dim") if not dim.value]
    for factor in (s for s in sample.model.of("data") if s.type in unsized):
        levels = sample.arrays[factor.name]
        order = np.argsort(np.unique(levels, return_index=True)[1])
        sample = reordered(sample, factor.type, order).updated({factor.name: np.argsort(order)[levels]}, 0)
    yield "", sample


EDITS = (to_latent, to_param, param_priors, output, gaps, units, offset, random_slope, shuffled)
