"""The models that are edited, each with small sizes and a truth that its data can identify."""

import numpy as np
from numpy.random import Generator

from .study import Arrays, Base, Derived
from .values import (
    Value,
    arrivals,
    coins,
    covariances,
    design,
    even,
    gamma,
    leading,
    low_rank,
    normal,
    rotations,
    runs,
    scattered,
    sticky,
    ticks,
    uniform,
)

OFF = 1e-3  # the scale of a component that the truth does not use


def powers(text: str) -> dict[str, int]:
    """Reads `noise variance^2 slope^-1`."""
    return {word.partition("^")[0]: int(word.partition("^")[2] or 1) for word in text.split()}


def units(**texts: str) -> dict[str, dict[str, int]]:
    return {name: powers(text) for name, text in texts.items()}


def counts_from_roots(drawn: Arrays, _: Generator) -> Arrays:
    return {"Y": np.round(np.maximum(drawn["root"], 0) ** 2)}


def replicates_from_means(drawn: Arrays, random: Generator) -> Arrays:
    """Two replicates, which scatter evenly about the mean that was drawn in the first one's row."""
    means = drawn["average"][: len(drawn["average"]) // 2]
    scatter = random.normal(0, 0.3, len(means))
    return {"expression": np.r_[means + scatter, means - scatter]}


def unstandardized(drawn: Arrays, _: Generator) -> Arrays:
    """The model standardizes each gene, and so must its truth."""
    table = drawn["expression"]
    mean, sd = table.mean(1, keepdims=True), table.std(1, keepdims=True)
    return {
        "Y": table,
        "expression_signal": (drawn["expression_signal"] - mean) / sd,
        "expression_signal_noise": drawn["expression_signal_noise"] / sd,
    }


def waveforms_from_peaks(drawn: Arrays, _: Generator) -> Arrays:
    shape = np.exp(-(((np.arange(20) - 13) / 2) ** 2))
    return {"waveform": drawn["peak"][:, None] * shape[:, None]}


def mixture(centre: float) -> dict[str, Value]:
    return {"weight": even, "center": normal(centre, 4), "spread": covariances(1)}


GENE: dict[str, Value] = {
    "time": ticks(12),
    "replicate": runs(12),
    "gene_variance": 1,
    "gene_length": 3,
    "replicate_variance": 0.2,
    "replicate_length": 4,
    "noise": 0.2,
}
CLUSTERS: dict[str, Value] = GENE | {"cluster_variance": 2, "cluster_length": 3, "gene_variance": 0.3}
GENE_VARIANCES = "gene_variance^2 replicate_variance^2 noise"
GENE_LENGTHS = "gene_length replicate_length"
CURVE: dict[str, Value] = {"variance": 1, "length": 4, "noise": 0.3}
CHAIN: dict[str, Value] = {"start": even, "move": sticky}

FUNCTIONS = [
    Base(
        "gp_regression",
        {"Obs": 300},
        CURVE | {"x": arrivals(0.3), "level": 8},
        units(y="level variance^2 noise", x="length"),
        intercept=("level",),
        origins={"x": ()},
        positive=True,
    ),
    Base(
        "sparse_gp_regression",
        {"Obs": 150, "Feature": 2},
        {"x": normal(), "level": 3, "variance": 1, "length": [1.5, 2.5], "noise": 0.3},
        units(y="level variance^2 noise", x="length"),
        intercept=("level",),
        origins={"x": ()},
        components=("length", "Feature"),
    ),
    Base(
        "gp_classifier",
        {"Obs": 120, "Feature": 2},
        {"x": normal(), "variance": 6, "length": [1, 1.5]},
        units(x="length"),
        origins={"x": ()},
        components=("length", "Feature"),
        power=2,
    ),
    Base(
        "spatial",
        {"Site": 100, "Axis": 2},
        {"site": uniform(0, 10), "level": 2, "variance": 0.5, "length": 2},
        units(site="length"),
        intercept=("level",),
        origins={"site": ()},
        power=2,
    ),
    Base(
        "own_parts",
        {"Obs": 80},
        CURVE | {"x": arrivals(0.1), "intercept": 2, "slope": 0.3, "period": 1.1},
        units(y="intercept slope variance^2 noise"),
        intercept=("intercept",),
        origins={"x": ()},
        power=2,
    ),
    Base(
        "pooled_gp",
        {"Obs": 120},
        CURVE | {"time": ticks(40)},
        units(expression="variance^2 noise", time="length"),
        origins={"time": ()},
    ),
    Base(
        "gp_on_means",
        {"Obs": 120},
        CURVE | {"time": lambda _, shape: np.arange(shape[0]) % (shape[0] / 2)},
        units(time="length"),
        origins={"time": ()},
        derived=Derived("data average[Obs]: real", "expression", replicates_from_means),
    ),
    Base(
        "hierarchical_gp",
        {"Obs": 96, "Replicate": 8},
        GENE,
        units(expression=GENE_VARIANCES, time=GENE_LENGTHS),
        origins={"time": ()},
        grows=("Replicate",),
    ),
    Base(
        "hierarchical_gp_deep",
        {"Obs": 288, "Gene": 8, "Replicate": 3},
        CLUSTERS | {"gene": runs(36)},
        units(expression=f"cluster_variance^2 {GENE_VARIANCES}", time=f"cluster_length {GENE_LENGTHS}"),
        origins={"time": ()},
        grows=("Gene",),
    ),
    Base(
        "hierarchical_gp_genome",
        {"Gene": 20, "Obs": 48, "Replicate": 4},
        GENE,
        units(time=GENE_LENGTHS),
        origins={"time": ()},
        derived=Derived("data expression[Gene, Obs]: real", "Y", unstandardized),
        without=("covariate",),  # a slope for each column fits one gene exactly, so there is no maximum
    ),
    Base(
        "hierarchical_gp_clusters",
        {"Gene": 40, "Obs": 24, "Replicate": 2, "K": 4},
        CLUSTERS | {"weight": even},
        units(Y=f"cluster_variance^2 {GENE_VARIANCES}", time=f"cluster_length {GENE_LENGTHS}"),
        origins={"time": ()},
        components=("weight", "K"),
    ),
]

REGRESSIONS = [
    Base("eight_schools", {"School": 30}, {"sigma": uniform(4, 10), "mu": 4, "tau": 8}, effect=7),
    Base(
        "horseshoe",
        {"N": 60, "P": 16},
        {
            "X": normal(),
            "intercept": 1,
            "noise": 1,
            "overall": 0.2,
            "local": leading(10, 5, rest=0.3),
            "slope": leading(2, -1, rest=0.02),
        },
        units(y="intercept noise overall slope", X="slope^-1"),
        intercept=("intercept",),
        origins={"X": ("intercept", "slope")},
        components=("slope", "P"),
    ),
    Base(
        "finemap",
        {"N": 200, "P": 40},
        {"X": normal(), "intercept": 1, "share": 0.15, "scale": 1, "noise": 1},
        units(y="intercept scale noise b", X="scale^-1 b^-1"),
        intercept=("intercept",),
        origins={"X": ("intercept", "b")},
    ),
    Base(
        "mixed_model",
        {"Obs": 300, "Group": 30, "Effect": 2},
        {
            "Days": ticks(10),
            "Subject": runs(10),
            "fixed": [250, 10],
            "spread": [[600, 20], [20, 36]],
            "noise": 25,
        },
        units(Reaction="fixed spread^2 noise own"),
        random_slope=("Days", "fixed", "spread", "own"),
        effect=25,
        positive=True,
        grows=("Group",),
    ),
    Base(
        "lmm_insteval",
        {"Obs": 600, "Student": 60, "Lecturer": 30, "Dept": 10},
        {
            "service": coins,
            "s": scattered(),
            "d": scattered(),
            "dept": scattered(),
            "intercept": 3,
            "slope": -0.4,
            "sd_s": 0.5,
            "sd_d": 0.7,
            "sd_dept": 0.4,
            "noise": 1,
        },
        units(y="intercept slope sd_s sd_d sd_dept noise a b c", service="slope^-1"),
        intercept=("intercept",),
        origins={"service": ("intercept", "slope")},
        grows=("Student", "Lecturer"),
    ),
    Base(
        "poisson_mixed_model",
        {"Obs": 400, "Group": 40},
        {"x": normal(), "group": scattered(), "intercept": 1, "slope": 0.3, "spread": 0.5},
        units(x="slope^-1"),
        intercept=("intercept",),
        origins={"x": ("intercept", "slope")},
        grows=("Group",),
    ),
    Base(
        "glmm_negbin",
        {"Obs": 600, "Group": 40, "E": 2},
        {
            "x": normal(),
            "w": normal(),
            "g": scattered(),
            "fixed": [1.5, 0.4],
            "bw": -0.3,
            "S": covariances(0.5),
            "dispersion": 4,
        },
        units(w="bw^-1"),
        random_slope=("x", "fixed", "S", "u"),
        grows=("Group",),
    ),
    Base(
        "glmm_verbagg",
        {"Obs": 1200, "Person": 50, "Item": 20, "P": 3, "Q": 2},
        {
            "X": design,
            "Z": design,
            "id": scattered(),
            "item": scattered(),
            "beta": [0.3, 0.8, -0.5],
            "S": covariances(1),
            "sd_item": 0.7,
        },
        units(X="beta^-1", Z="S^-2 u^-1"),
        grows=("Person",),
    ),
    Base(
        "irt_2pl",
        {"Person": 200, "Item": 12},
        {"a": uniform(0.8, 1.8), "d": normal(0, 0.8)},
    ),
]

FACTORS = [
    Base(
        "factor_analysis",
        {"N": 200, "D": 12, "Q": 3},
        {"loading": normal(), "offset": normal(), "noise": uniform(0.4, 0.8)},
        units(Y="loading offset noise"),
        intercept=("offset",),
        components=("loading", "Q"),
    ),
    Base(
        "bayesian_pca",
        {"N": 150, "D": 20, "Q": 6},
        {"centre": normal(), "scale": leading(1.5, 1, 1, 0.7, rest=OFF), "noise": 0.5},
        units(Y="centre scale noise loading"),
        intercept=("centre",),
        components=("scale", "Q"),
    ),
    Base(
        "two_views",
        {"N": 150, "A": 12, "B": 15, "Q": 4},
        {
            "x_centre": normal(),
            "x_scale": [1, 1, OFF, OFF],
            "x_noise": 0.5,
            "y_centre": normal(),
            "y_scale": [1, OFF, 1, OFF],
            "y_noise": 0.7,
        },
        units(X="x_centre x_scale x_noise x_loading"),
        intercept=("x_centre",),
        components=("x_scale", "Q"),
    ),
    Base(
        "bayesian_gplvm_linear",
        {"N": 150, "D": 15, "Q": 3},
        {"relevance": [2, 1, 0.5], "noise": 0.5},
        units(Y="relevance^2 noise"),
        components=("relevance", "Q"),
    ),
    Base(
        "spike_slab_gplvm",
        {"N": 150, "D": 15, "Q": 3},
        {"relevance": [2, 1, 0.5], "noise": 0.4},
        units(Y="relevance^2 noise"),
        components=("relevance", "Q"),
    ),
    Base(
        "bayesian_gplvm",
        {"N": 50, "D": 10, "Q": 2},
        {"variance": 1, "length": [2, 2.5], "noise": 0.15},
        units(Y="variance^2 noise"),
        components=("length", "Q"),
    ),
    Base(
        "poisson_gplvm",
        {"N": 40, "D": 8, "Q": 1},
        {"baseline": normal(2.5, 0.3), "variance": 0.7, "length": 1.2},
        intercept=("baseline",),
    ),
    Base(
        "completion",
        {"Obs": 600, "User": 80, "Item": 32, "K": 3},
        {
            "user": scattered(),
            "item": scattered(),
            "mu": 3.5,
            "sd_a": 0.4,
            "sd_b": 0.5,
            "scale": [0.8, 0.6, OFF],
            "noise": 0.25,
        },
        units(rating="mu sd_a sd_b scale noise a b v"),
        intercept=("mu",),
        components=("scale", "K"),
        grows=("User",),
    ),
    Base(
        "mofa",
        {"Sample": 40, "Feature": 20, "View": 2, "K": 3},
        {
            "view": runs(10),
            "alpha": [[0.5, 0.5, 1e3], [0.5, 1e3, 0.5]],
            "theta": 0.7,
            "precision": gamma(10, 5),
        },
    ),
    Base(
        "sem",
        {"Person": 200, "Item": 9, "Trait": 3, "Cause": 2},
        {
            "X": normal(),
            "trait": runs(3),
            "loading": uniform(0.7, 1.3),
            "offset": normal(),
            "noise": uniform(0.5, 0.8),
            "B": normal(0, 0.5),
            "R": [[1, 0.4, 0.2], [0.4, 1, 0.3], [0.2, 0.3, 1]],
        },
        units(Y="loading offset noise", X="B^-1"),
        intercept=("offset",),
    ),
    Base("nmf", {"N": 40, "D": 15, "K": 3}, {"level": 8}, rate="level"),
    Base(
        "nmf_plain",
        {"N": 150, "D": 100, "K": 3},
        {"weight": gamma(1, 1), "part": gamma(0.7, 8)},
        rate="part",
        components=("part", "K"),
    ),
    Base(
        "lda",
        {"Token": 1500, "Doc": 30, "Word": 30, "K": 3},
        {"doc": scattered(), "topic": lambda random, shape: random.dirichlet([0.2] * shape[1], shape[0])},
        grows=("Doc",),
        signal=("chance[d in Doc, w in Word] = dot(share[d], topic[:, w])", "0.025"),
    ),
]

MIXTURES = [
    Base(
        "gaussian_mixture",
        {"Point": 600, "Feature": 3, "K": 4},
        mixture(0),
        units(x="center spread^2"),
        intercept=("center",),
        components=("weight", "K"),
    ),
    Base(
        "spike_sorting",
        {"Spike": 600, "Sample": 20, "Channel": 4, "K": 4},
        mixture(30),
        components=("weight", "K"),
        derived=Derived("data peak[Spike, Channel]: real", "waveform", waveforms_from_peaks),
    ),
    Base(
        "bayes_gmm",
        {"Point": 200, "D": 2, "K": 3},
        {"weight": even, "center": [[-3, -2], [3, -2], [0, 3]], "spread": covariances(0.7)},
        components=("weight", "K"),
    ),
    Base(
        "kmeans",
        {"Point": 600, "Feature": 3, "K": 5},
        {"center": normal(0, 5), "cluster": scattered()},
        intercept=("center",),
    ),
]

SEQUENCES = [
    Base(
        "poisson_hmm",
        {"Bin": 800, "Neuron": 8, "K": 4},
        CHAIN | {"rate": gamma(2, 3)},
        rate="rate",
        components=("move", "K"),
        ordered=True,
    ),
    Base(
        "hmm",
        {"T": 800, "D": 3, "K": 4},
        CHAIN | {"mu": normal(0, 2), "S": covariances(1)},
        units(Y="mu S^2"),
        intercept=("mu",),
        components=("move", "K"),
        ordered=True,
    ),
    Base(
        "arhmm",
        {"T": 800, "D": 2, "K": 3},
        CHAIN | {"A": rotations(0.8), "b": normal(), "S": covariances(0.5)},
        units(Y="b S^2"),
        components=("move", "K"),
        ordered=True,
    ),
    Base(
        "lds",
        {"T": 200, "D": 6, "K": 2},
        {
            "A": rotations(0.95),
            "Q": covariances(0.3),
            "C": normal(),
            "offset": normal(),
            "noise": uniform(0.4, 0.7),
        },
        units(Y="C offset noise"),
        intercept=("offset",),
        components=("C", "K"),
        ordered=True,
    ),
    Base(
        "structural_ts",
        {"T": 160},
        {"sd_level": 30, "sd_slope": 5, "sd_season": 20, "noise": 60},
        effect=60,
        ordered=True,
    ),
    Base(
        "gpfa",
        {"Bin": 160, "Neuron": 12, "Trial": 8, "D": 2},
        {
            "time": ticks(20),
            "trial": runs(20),
            "timescale": [2, 5],
            "C": normal(0, 0.6),
            "offset": normal(6, 0.5),
            "noise": uniform(0.4, 0.6),
        },
        units(time="timescale"),
        origins={"time": ()},
        components=("timescale", "D"),
        grows=("Trial",),
        derived=Derived("data root[Neuron, Bin]: real", "Y", counts_from_roots),
    ),
    Base(
        "bayesian_gpfa",
        {"Bin": 300, "Neuron": 20, "D": 3},
        {
            "time": ticks(),
            "timescale": [5, 12, 8],
            "scale": [0.5, 0.4, OFF],
            "offset": normal(0.5, 0.3),
            "dispersion": uniform(4, 10),
        },
        units(time="timescale"),
        intercept=("offset",),
        origins={"time": ()},
        components=("timescale", "D"),
    ),
]

EVENTS: dict[str, Value] = {"time": arrivals(0.01), "mark": low_rank}
NETS = [
    Base("vae", {"N": 300, "D": 12}, {"Y": low_rank}, units(Y=""), origins={"Y": ()}, steps=30),
    *(
        Base(
            name,
            {"Event": 300, "Feature": 4},
            EVENTS,
            units(mark=""),
            origins={"time": ()},
            ordered=True,
            steps=2,
        )
        for name in ("c3po", "c3po_ahead", "c3po_likelihood")
    ),
]

BASES = [*REGRESSIONS, *FUNCTIONS, *FACTORS, *MIXTURES, *SEQUENCES, *NETS]
