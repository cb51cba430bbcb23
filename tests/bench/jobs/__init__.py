"""Each job is a module whose `run(bench)` yields comparisons."""

JOBS = [
    "genome",
    "startup",
    "kmeans",
    "mixture",
    "lda",
    "gplvm",
    "sparse_gp",
    "kalman",
    "sampled",
    "gpfa",
    "bayesian_gpfa",
    "mgplvm",
    "c3po",
    "nets",
]
