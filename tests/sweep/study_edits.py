"""Edits that change what generates the data. Each yields a name and a study wherever it applies."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial
from numpy.random import Generator

from .model import Call, Model, Statement, parse_call
from .signals import LIKELIHOODS, law_of, observed_dims
from .study import Study
from .values import Array, Shape, Value, fill, normal, scattered, uniform

Studies = Iterator[tuple[str, Study]]
Likelihood = tuple[str, str, dict[str, float]]  # a law, the type of its data, and its new params

LARGE = 1e9  # multiplies counts
GROWTH = 10
RATIO = 30  # of the largest component to the smallest
OTHER_PRIORS = {
    "normal": "student_t(4, {0}, {1})",
    "gamma": "log_normal(log(({0}) / ({1})), 0.8)",
    "half_cauchy": "half_normal(4 * {0})",
    "spike_slab": "laplace(0, {1} * sqrt({0} / 2))",
    "dirichlet": "dirichlet(1)",
}
OTHER_KERNELS = {"matern32": "rbf", "rbf": "matern52"}
OTHER_LIKELIHOODS: dict[str, Likelihood] = {
    "normal": ("student_t(4, {0}, {1})", "real", {}),
    "student_t": ("normal({1}, {2})", "real", {}),
    "hyperbolic_secant": ("normal({0}, {1})", "real", {}),
    "multi_normal": ("normal({0}, sqrt(diag({1})))", "real", {}),
    "poisson": ("neg_binomial({0}, new_dispersion)", "count", {"new_dispersion": 5}),
    "neg_binomial": ("poisson({0})", "count", {}),
    "bernoulli": ("binomial(5, {0})", "count", {}),
}


def reworded(pattern: str, law: Call) -> Call:
    call = parse_call(pattern.format(*law.arguments))
    assert call, pattern
    return call


def first_observe(study: Study) -> Iterator[Statement]:
    """The `observe` that edits work on, if it has a centre."""
    yield from (s for s in study.model.of("observe")[:1] if law_of(s).function in LIKELIHOODS)


def spelled_out(model: Model, text: str) -> str:
    """The text, or the definition of the `let` or `output` that it reads at that one's own indices."""
    for named in model.of("let", "output"):
        if text == f"{named.name}[{', '.join(axis.split()[0] for axis in named.axes)}]":
            return named.value
    return text


def with_term(model: Model, observe: Statement, term: str) -> Model:
    """Adds a term to the predictor, inside the link, also where the model saves that mean."""
    law = law_of(observe)
    place = LIKELIHOODS[law.function][0]
    centre = law.arguments[place]
    link = parse_call(spelled_out(model, centre))
    if link and link.function in ("exp", "sigmoid"):
        centre = f"{link.function}({link.arguments[0]} + {term})"
        for saved in (output for output in model.of("output") if output.value == str(link)):
            model = model.swapping(saved, replace(saved, value=centre))
    elif law.function in ("poisson", "neg_binomial"):
        centre = f"({centre}) * exp({term})"
    else:
        centre = f"{centre} + {term}"
    return model.with_law(observe, law.with_argument(place, centre))


def row_index(study: Study, observe: Statement) -> str:
    return observe.axes[observed_dims(study.base, study.model, observe).index(study.base.rows)]


def prior(study: Study) -> Studies:
    """The last latent with a prior that has an alternative, and every kernel."""
    swappable = [s for s in study.model.of("latent") if law_of(s).function in OTHER_PRIORS]
    for latent in [s for s in swappable if not s.uses(s.name)][-1:]:
        law = law_of(latent)
        yield (
            latent.name,
            study.edited(study.model.with_law(latent, reworded(OTHER_PRIORS[law.function], law))),
        )
    text = re.sub(rf"\b({'|'.join(OTHER_KERNELS)})\b", lambda old: OTHER_KERNELS[old[0]], str(study.model))
    if text != str(study.model):
        yield "kernel", study.edited(Model.parse(text))


def other_likelihoods(study: Study, law: Call) -> Iterator[Likelihood]:
    yield OTHER_LIKELIHOODS[law.function]
    if study.base.positive:
        yield "log_normal(log({0}), new_noise)", "positive", {"new_noise": 0.1}
    if study.base.rate:
        yield "normal({0}, new_noise)", "real", {"new_noise": 1.5}


def likelihood(study: Study) -> Studies:
    for observe in first_observe(study):
        law, observed = law_of(observe), study.model[observe.name]
        for pattern, kind, params in other_likelihoods(study, law) if observed.kind == "data" else ():
            other = reworded(pattern, law)
            model = study.model.with_law(observe, other).swapping(observed, replace(observed, type=kind))
            model = model.adding(*(f"param {name}: positive" for name in params)).without_unused()
            yield other.function, study.edited(model, **params)


def second_observe(study: Study) -> Studies:
    """The same signal measured again. A normal measurement has noise of its own."""
    for observe in first_observe(study):
        law, observed = law_of(observe), study.model[observe.name]
        if observed.kind == "data":
            own = law.function == "normal"
            again = replace(observe, name="again", law=law.with_argument(1, "again_noise") if own else law)
            model = study.model.adding(str(replace(observed, name="again")), str(again))
            if own:
                yield (
                    "",
                    study.edited(model.adding("param again_noise: positive"), again_noise=study.base.effect),
                )
            else:
                yield "", study.edited(model)


def covariate(study: Study) -> Studies:
    """A predictor for each row. In a table, each column has its own slope."""
    for observe in first_observe(study):
        dims, row = observed_dims(study.base, study.model, observe), row_index(study, observe)
        columns = [(i, dim) for i, dim in zip(observe.axes, dims, strict=False) if i != row]
        slope, declared = (f"new_slope[{name}]" for name in columns[0]) if columns else ("new_slope",) * 2
        model = with_term(study.model, observe, f"{slope} * new_x[{row}]")
        model = model.adding(f"data new_x[{study.base.rows}]: real", f"param {declared}: real")
        size = study.base.effect
        yield "", study.edited(model, new_x=normal(), new_slope=normal(size, size / 3))


def group(study: Study) -> Studies:
    """A random intercept for each of ten batches of rows."""
    for observe in first_observe(study):
        model = with_term(study.model, observe, f"batch_effect[batch[{row_index(study, observe)}]]").adding(
            "dim Batch",
            f"data batch[{study.base.rows}]: Batch",
            "param batch_sd: positive",
            "latent batch_effect[Batch] ~ normal(0, batch_sd)",
        )
        edited = study.edited(model, batch=scattered(), batch_sd=study.base.effect)
        yield "", replace(edited, sizes={**study.sizes, "Batch": 10})


def changed(value: Value, change: Callable[[Array], Array]) -> Value:
    def recipe(random: Generator, shape: Shape) -> Array:
        return change(fill(value, random, shape))

    return recipe


def unequal(study: Study) -> Studies:
    """Components whose sizes span a wide range, and groups of which a few have most of the rows."""
    if study.base.components:
        name, dim = study.base.components
        declared = study.model[name]
        is_simplex = declared.type == "simplex" or (declared.law and declared.law.function == "dirichlet")
        axes_after = declared.dims[::-1].index(dim)
        ramp = np.geomspace(RATIO, 1, study.sizes[dim]).reshape(-1, *[1] * axes_after)
        if declared.dims == (dim, dim):  # a chain's time in a state goes as the square of the pull toward it
            ramp = np.sqrt(ramp)

        def stretch(value: Array) -> Array:
            stretched = value * ramp
            return np.asarray(stretched / stretched.sum(-1, keepdims=True) if is_simplex else stretched)

        yield name, study.edited(study.model, **{name: changed(study.values[name], stretch)})
    factors = [s for s in study.model.of("data", "param") if s.type in study.sizes and s.name in study.values]
    for factor in [s for s in factors if s.dims == (study.base.rows,) and "time" not in study.values][:1]:
        yield factor.name, study.edited(study.model, **{factor.name: scattered(1.5)})


def large_counts(study: Study) -> Studies:
    for observe in first_observe(study):
        if study.model[observe.name].type == "count":
            for name in study.base.intercept:
                raised = changed(study.values[name], lambda value: np.asarray(value + np.log(LARGE)))
                yield "", study.edited(study.model, **{name: raised})
            if name := study.base.rate:
                yield (
                    "",
                    study.edited(study.model, **{name: changed(study.values[name], lambda v: LARGE * v)}),
                )


def with_polynomial(study: Study, observe: Statement, low: float, high: float, degree: int) -> Study:
    """Adds raw powers of a covariate between `low` and `high`. The intercept takes the constant term."""
    shape = Polynomial([0, *[study.base.effect] * degree], domain=[low, high])
    constant, *slopes = map(float, shape.convert().coef)
    values: dict[str, Value] = {f"trend{power}": slope for power, slope in enumerate(slopes, 1)}
    when = f"when[{row_index(study, observe)}]"
    terms = [f"{name} * {when}" + f"^{power}" * (power > 1) for power, name in enumerate(values, 1)]
    model = with_term(study.model, observe, " + ".join(terms))
    model = model.adding(f"data when[{study.base.rows}]: real", *(f"param {name}: real" for name in values))
    values |= {
        name: changed(study.values[name], lambda v: np.asarray(v + constant)) for name in study.base.intercept
    }
    return study.edited(model, when=uniform(low, high), **values)


def trend(study: Study) -> Studies:
    """A slope on five minutes of Unix seconds, and a cubic in the calendar year."""
    for observe in first_observe(study):
        if study.base.intercept:
            yield "seconds", with_polynomial(study, observe, 1.7e9, 1.7e9 + 300, 1)
            yield "years", with_polynomial(study, observe, 1960, 2000, 3)


def tenfold(study: Study) -> Studies:
    grown = {dim: GROWTH * study.sizes[dim] for dim in (study.base.rows, *study.base.grows)}
    yield "", replace(study, sizes={**study.sizes, **grown})


EDITS = (prior, likelihood, second_observe, covariate, trend, group, unequal, large_counts, tenfold)
