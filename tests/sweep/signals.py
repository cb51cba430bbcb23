"""The signal of an `observe`: the centre of its likelihood, which no rotation or relabelling changes."""

import re
from dataclasses import dataclass

from .model import Call, Model, Statement
from .study import Base

# The place of each likelihood's centre among its arguments, and the size of its noise. The sds of counts
# have a floor, so that cells with a rate near 0 do not outweigh the rest.
LIKELIHOODS = {
    "normal": (0, "{1}"),
    "log_normal": (0, "{1}"),
    "laplace": (0, "{1}"),
    "hyperbolic_secant": (0, "{1}"),
    "student_t": (1, "{2}"),
    "multi_normal": (0, "sqrt(diag({1}))"),
    "poisson": (0, "sqrt(0.25 + {0})"),
    "neg_binomial": (0, "sqrt(0.25 + {0} + ({0})^2 / {1})"),
    "bernoulli": (0, "0.5"),
    "binomial": (1, "0.5 / sqrt({0})"),
}


@dataclass(frozen=True)
class Signal:
    observed: str
    axes: tuple[str, ...]  # the head of its output
    dims: tuple[str, ...]
    centre: str
    noise: str  # 0 where nothing is observed

    @property
    def name(self) -> str:
        return f"{self.observed}_signal"

    def output(self, name: str, value: str) -> str:
        return str(Statement("output", name, self.axes, value=value))


def law_of(statement: Statement) -> Call:
    assert statement.law, f"{statement.name} has no distribution"
    return statement.law


def observed_dims(base: Base, model: Model, observe: Statement) -> tuple[str, ...]:
    if base.derived and model[observe.name].kind != "data":
        model = Model.parse(base.derived.declaration)
    return model[observe.name].dims


def signal_of(base: Base, model: Model, observe: Statement) -> Signal:
    if base.signal:
        output = Model.parse(f"output {base.signal[0]}").statements[0]
        return Signal(observe.name, output.axes, output.dims, output.value, base.signal[1])
    law, dims = law_of(observe), observed_dims(base, model, observe)
    place, pattern = LIKELIHOODS[law.function]
    centre, noise = law.arguments[place], f"{pattern.format(*law.arguments)} + 0 * ({law.arguments[place]})"
    if observe.where and re.search(r"- 1\]", centre):
        centre, noise = (f"if {observe.where} then {text} else 0" for text in (centre, noise))
    axes = tuple(f"{index} in {dim}" for index, dim in zip(observe.axes, dims, strict=False))
    return Signal(observe.name, axes, dims, centre, noise)


def signals(base: Base, model: Model) -> list[Signal]:
    return [] if base.steps else [signal_of(base, model, observe) for observe in model.of("observe")]
