"""Simulated data. Each function takes a generator and the length of the dimension that grows."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


def smooth(random: Generator, x: Array, count: int, length: float) -> Array:
    """Unit-variance functions at the rows of x, as random cosines: rows by functions."""
    x = x.reshape(len(x), -1)
    waves = np.cos(x @ random.normal(size=(x.shape[1], 32)) / length + random.uniform(0, 2 * np.pi, 32))
    return np.asarray(waves @ random.normal(size=(32, count)) / 4)


def coin(random: Generator, odds: Array) -> Array:
    return np.asarray(random.logistic(size=odds.shape) < odds, dtype=np.int64)


def groups(random: Generator, n: int, each: int) -> tuple[Array, Array]:
    """Each row's group, and that group's standard normal effect."""
    count = max(n // each, 3)
    group = random.integers(count, size=n)
    return group, random.normal(size=count)[group]


def factors(random: Generator, n: int) -> Arrays:
    z = random.normal(size=(n, 3)) * (random.random((n, 3)) < 0.6)
    views = {"X": 12, "Y": 30}
    return {
        name: z @ random.normal(size=(3, d)) + 0.5 * random.normal(size=(n, d)) for name, d in views.items()
    }


def manifold(random: Generator, n: int) -> Arrays:
    return {"Y": smooth(random, random.normal(size=(n, 2)), 12, 1.5) + 0.1 * random.normal(size=(n, 12))}


def tuned_counts(random: Generator, n: int) -> Arrays:
    return {"Y": random.poisson(np.exp(1 + smooth(random, random.normal(size=(n, 2)), 12, 1.5)))}


def parts(random: Generator, n: int) -> Arrays:
    return {"Y": random.poisson(random.gamma(1, 1, (n, 5)) @ random.gamma(0.5, 4, (5, 30)))}


def spike_counts(random: Generator, n: int) -> Arrays:
    time = np.arange(n, dtype=float)
    paths = np.hstack([smooth(random, time, 1, length) for length in (5, 10, 20)])
    return {"Y": random.poisson(np.exp(0.4 * random.normal(size=(30, 3)) @ paths.T)), "time": time}


def trials(random: Generator, n: int) -> Arrays:
    return spike_counts(random, n) | {"time": np.arange(n) % 20.0, "trial": np.arange(n) // 20}


def switching(random: Generator, n: int) -> Arrays:
    state = random.integers(4, size=n)[np.cumsum(random.random(n) < 0.05) % n]
    return {"Y": random.poisson(random.gamma(2, 1, (20, 4))[:, state])}


def events(random: Generator, n: int) -> Arrays:
    time = np.cumsum(random.exponential(size=n))
    unit = np.argmax(2 * smooth(random, time, 8, 50) + random.gumbel(size=(n, 8)), axis=1)
    return {"time": time, "mark": random.normal(size=(8, 4))[unit] + 0.2 * random.normal(size=(n, 4))}


def clusters(random: Generator, n: int) -> Arrays:
    return {"x": 5 * random.normal(size=(10, 4))[random.integers(10, size=n)] + random.normal(size=(n, 4))}


def waveforms(random: Generator, n: int) -> Arrays:
    shape = np.exp(-(((np.arange(32) - 13) / 2) ** 2))[:, None]
    return {
        "waveform": shape * (20 + clusters(random, n)["x"][:, None]) + 0.3 * random.normal(size=(n, 32, 4))
    }


def schools(random: Generator, n: int) -> Arrays:
    sigma = random.uniform(9, 18, n)
    return {"y": random.normal(random.normal(5, 6, n), sigma), "sigma": sigma}


def curve(random: Generator, n: int) -> Arrays:
    x = np.sort(random.uniform(0, n / 10, n))
    return {"x": x, "y": 3 + smooth(random, x, 1, 2)[:, 0] + 0.3 * random.normal(size=n)}


def seasons(random: Generator, n: int) -> Arrays:
    drawn = curve(random, n)
    return drawn | {"y": 0.3 * drawn["y"] + np.sin(2 * np.pi * drawn["x"]) + 0.2 * random.laplace(size=n)}


def surface(random: Generator, n: int) -> Arrays:
    x = random.normal(size=(n, 3))
    f = 2 * smooth(random, x[:, :2], 1, 1)[:, 0]
    return {"x": x, "y": f + 0.3 * random.normal(size=n), "label": coin(random, 2 * f)}


def time_courses(random: Generator, n: int) -> Arrays:
    """n genes in 5 clusters, each measured at 10 times in 4 replicates."""
    times = np.arange(10.0)
    gene = smooth(random, times, 5, 2).T[random.integers(5, size=n)] + 0.4 * smooth(random, times, n, 3).T
    samples = np.tile(gene, 4) + 0.3 * smooth(random, times, 4 * n, 3).T.reshape(n, 40)
    return {"Y": random.normal(samples, 0.2), "time": np.tile(times, 4), "replicate": np.arange(40) // 10}


def replicates(random: Generator, n: int) -> Arrays:
    """n rows of genes in long form."""
    row, genes = np.arange(n), time_courses(random, n // 40 + 1)
    return {
        "expression": genes["Y"].ravel()[:n],
        "time": row % 10.0,
        "replicate": row // 10 % 4,
        "gene": row // 40,
    }


def one_gene(random: Generator, n: int) -> Arrays:
    times, row = np.arange(14.0), np.arange(n)
    courses = smooth(random, times, 1, 3) + 0.4 * smooth(random, times, n // 14 + 1, 3)
    return {
        "expression": random.normal(courses.T.ravel()[:n], 0.2),
        "time": row % 14.0,
        "replicate": row // 14,
    }


def sparse_slopes(random: Generator, n: int) -> Arrays:
    x = random.normal(size=(n, 30))
    return {"X": x, "y": 1 + x[:, :3] @ [2, -1, 0.5] + random.standard_t(4, n)}


def sleep(random: Generator, n: int) -> Arrays:
    subject, level = groups(random, n, 10)
    days, slope = random.integers(10, size=n), random.normal(10, 6, n)[subject]
    return {"Reaction": random.normal(250 + 25 * level + slope * days, 25), "Days": days, "Subject": subject}


def grouped_counts(random: Generator, n: int) -> Arrays:
    (group, level), x = groups(random, n, 10), random.normal(size=n)
    return {"y": random.poisson(np.exp(1 + 0.3 * x + 0.5 * level)), "x": x, "group": group}


def extra_zeros(random: Generator, n: int) -> Arrays:
    drawn = grouped_counts(random, n)
    return drawn | {"y": drawn["y"] * (random.random(n) > 0.3), "site": drawn["group"]}


def answers(random: Generator, n: int) -> Arrays:
    return {
        "Y": coin(
            random, random.lognormal(0, 0.3, 20) * (random.normal(size=(n, 1)) - random.normal(size=20))
        )
    }


def crossed(random: Generator, n: int) -> Arrays:
    (subject, skill), word, x = groups(random, n, 40), random.integers(40, size=n), random.normal(size=n)
    odds = 0.5 + skill + random.normal(0.7, 0.4, n)[subject] * x + random.normal(0, 0.6, 40)[word]
    return {"correct": coin(random, odds), "x": x, "subject": subject, "word": word}


def documents(random: Generator, n: int) -> Arrays:
    document, _ = groups(random, n, 100)
    chances = random.dirichlet([0.5] * 5, document.max() + 1) @ random.dirichlet([0.2] * 100, 5)
    word = np.argmax(chances.cumsum(1)[document] > random.random((n, 1)), axis=1)
    word[:100] = np.arange(min(n, 100))  # new data cannot add a word
    return {"document": document, "word": word}


def returns(random: Generator, n: int) -> Arrays:
    h = np.convolve(random.normal(0, 0.25, n), 0.95 ** np.arange(200))[:n]
    return {"y": random.normal(0, 0.01 * np.exp(h / 2))}


def experts(random: Generator, n: int) -> Arrays:
    x = random.normal(size=(n, 4))
    expert = np.argmax(x @ random.normal(size=(4, 3)) + random.gumbel(size=(n, 3)), axis=1)
    return {"X": x, "y": random.normal(expert + np.sum(x * random.normal(size=(3, 4))[expert], axis=1), 0.4)}


def network(random: Generator, n: int) -> Arrays:
    block = random.integers(3, size=n)
    return {"link": coin(random, np.where(block[:, None] == block, -0.5, -2.5))}


def areas(random: Generator, n: int) -> Arrays:
    place, expected = random.uniform(0, 10, (n, 2)), random.gamma(4, 2, n)
    cases = random.poisson(expected * np.exp(0.5 * smooth(random, place, 1, 2)[:, 0]))
    return {"place": place, "expected": expected, "cases": cases}


def lifetimes(random: Generator, n: int) -> Arrays:
    (family, _), x = groups(random, n, 5), random.normal(size=n)
    life = (random.exponential(size=n) / random.gamma(2, 0.5, n)[family] / np.exp(0.5 * x - 3)) ** (1 / 1.5)
    return {"time": np.minimum(life, 12), "died": (life < 12).astype(np.int64), "x": x, "family": family}
