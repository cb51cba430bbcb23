"""Recipes for covariates and true values. Each fills an array of whatever shape its declaration has."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Recipe = Callable[[Generator, Shape], Array]
# A factor's recipe gets the number of its rows, and then that of its levels.
Value = float | Sequence[float] | Sequence[Sequence[float]] | Recipe


def fill(value: Value, random: Generator, shape: Shape) -> Array:
    return (
        value(random, shape) if callable(value) else np.broadcast_to(np.asarray(value, float), shape).copy()
    )


def normal(mean: float = 0, sd: float = 1) -> Recipe:
    return lambda random, shape: random.normal(mean, sd, shape)


def uniform(low: float, high: float) -> Recipe:
    return lambda random, shape: random.uniform(low, high, shape)


def gamma(concentration: float, mean: float) -> Recipe:
    return lambda random, shape: random.gamma(concentration, mean / concentration, shape)


def coins(random: Generator, shape: Shape) -> Array:
    return random.integers(2, size=shape).astype(float)


def design(random: Generator, shape: Shape) -> Array:
    """A column of ones, and then standard normal predictors."""
    return np.column_stack([np.ones(shape[0]), random.normal(size=(shape[0], shape[1] - 1))])


def low_rank(random: Generator, shape: Shape) -> Array:
    return random.normal(random.normal(size=(shape[0], 2)) @ random.normal(size=(2, shape[1])), 0.2)


def leading(*values: float, rest: float) -> Recipe:
    return lambda _, shape: np.array([*values, *[rest] * (shape[0] - len(values))], float)


def even(_: Generator, shape: Shape) -> Array:
    return np.full(shape, 1 / shape[-1])


def sticky(_: Generator, shape: Shape) -> Array:
    """Transitions that stay put nine times in ten, and are otherwise even."""
    return np.asarray(0.9 * np.eye(shape[0]) + 0.1 / shape[0])


def covariances(sd: float) -> Recipe:
    def recipe(random: Generator, shape: Shape) -> Array:
        root = sd * (np.eye(shape[-1]) + random.normal(0, 0.3 / np.sqrt(shape[-1]), shape))
        return np.asarray(root @ root.swapaxes(-1, -2))

    return recipe


def rotations(radius: float) -> Recipe:
    """Stable dynamics, whose eigenvalues all have this modulus."""

    def recipe(random: Generator, shape: Shape) -> Array:
        turn = random.normal(0, 0.15, shape)
        skew, identity = turn - turn.swapaxes(-1, -2), np.eye(shape[-1])
        return np.asarray(radius * np.linalg.solve(identity + skew, identity - skew))

    return recipe


def ticks(period: float = np.inf, step: float = 1) -> Recipe:
    """Regular times, which start again after `period` of them."""
    return lambda _, shape: step * (np.arange(shape[0]) % period)


def arrivals(gap: float) -> Recipe:
    return lambda random, shape: np.cumsum(random.exponential(gap, shape))


def runs(length: int) -> Recipe:
    """A factor that takes its levels in turn, each for `length` rows."""
    return lambda _, shape: np.arange(shape[0]) // length % shape[1]


def scattered(skew: float = 0) -> Recipe:
    """A factor whose levels first appear in order. After that, a level's chance falls as `rank^-skew`."""

    def recipe(random: Generator, shape: Shape) -> Array:
        rows, levels = shape
        chances = np.arange(1.0, levels + 1) ** -skew
        later = random.choice(levels, rows - levels, p=chances / chances.sum())
        return np.concatenate([np.arange(levels), later])

    return recipe
