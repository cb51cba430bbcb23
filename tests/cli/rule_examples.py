"""A small model for each rule of inference, with simulated data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

HEAD = "dim N\ndata t[N]: real\nparam noise: positive\n"
CURVE = HEAD + "data y[N]: real\nparam length: positive\nlatent f ~ gp({}(1, length))\n"
CURVE += "observe y[n] ~ normal(f(t[n]), noise)\n"
CLUSTERS = "dim N, D\ndim K = 2\ndata Y[N, D]: real\nparam noise: positive\n"
CENTRES = CLUSTERS + "param centre[K, D]: real\nobserve Y[n, d] ~ normal(centre[z[n], d], noise)\n"
COUNTS = "dim N\ndata t[N]: real\ndata c[N]: count\n"


@dataclass(frozen=True)
class Example:
    model: str
    plan: str  # words from the plan that it gets
    rows: int = 16

    def data(self, rows: int, seed: int = 0) -> dict[str, Any]:
        random = np.random.default_rng(seed)
        t = np.sort(random.uniform(0, 6, rows)).round(3)
        y = (np.outer(np.sin(t), [1, -1, 2]) + 0.3 * random.normal(size=(rows, 3))).round(2)
        arrays = {"t": t, "y": y[:, 0], "Y": y, "c": random.poisson(np.exp(np.sin(t)))}
        return {name: array for name, array in arrays.items() if f"data {name}[" in self.model}


EXAMPLES = {
    "gaussian": Example(CURVE.format("rbf"), "integrated out"),
    "kalman": Example(CURVE.format("matern32"), "Kalman", rows=110),
    "inducing": Example(CURVE.format("rbf") + "infer f by inducing(5)\n", "inducing"),
    "enumeration": Example(
        CENTRES + "param weight[K]: simplex\nlatent z[N] ~ categorical(weight)\n", "summed out"
    ),
    "chain": Example(
        CENTRES
        + "param move[K, K]: simplex\nlatent z[n in N] ~ categorical(move[if n == 0 then 0 else z[n - 1]])\n",
        "forward-backward",
    ),
    "assignment": Example(CENTRES + "param z[N]: K\n", "Lloyd"),
    "responsibilities": Example(
        CLUSTERS + "latent centre[K, D] ~ normal(0, 2)\nlatent z[N] ~ categorical([1 for k in K])\n"
        "observe Y[n, d] ~ normal(centre[z[n], d], noise)\n",
        "responsibilities",
    ),
    "factorised": Example(
        CLUSTERS + "latent x[N] ~ normal(0, 1)\nlatent f[D] ~ gp(rbf())\ninfer f by inducing(5)\n"
        "observe Y[n, d] ~ normal(f[d](x[n]), noise)\n",
        "inducing",
    ),
    "lattice": Example(
        "dim N\ndata c[N]: count\nparam level: real\nlatent x[N] ~ uniform(0, 2)\nlatent f ~ gp(rbf())\n"
        "infer f by inducing(4)\nobserve c[n] ~ poisson(exp(level + f(x[n])))\n",
        "lattice",
    ),
    "product": Example(
        HEAD + "dim D\ndim K = 1\ndata Y[N, D]: real\nlatent x[K] ~ gp(rbf())\n"
        "latent w[D, K] ~ normal(0, 1)\n"
        "observe Y[n, d] ~ student_t(9, sum(w[d, k] * x[k](t[n]) for k in K), noise)\n",
        "row by row",
    ),
    "tables": Example(
        HEAD + "dim D\ndata Y[N, D]: real\ndata c[N]: count\nlatent x ~ gp(rbf())\n"
        "latent size ~ half_normal(1)\nlatent w[D] ~ laplace(0, size)\nlatent gain ~ normal(1, 1)\n"
        "observe Y[n, d] ~ normal(w[d] * x(t[n]), noise)\nobserve c[n] ~ poisson(exp(gain * x(t[n])))\n",
        "value by value",
    ),
    "sites": Example(
        COUNTS
        + "param length: positive\nlatent f ~ gp(rbf(1, length))\nobserve c[n] ~ poisson(exp(f(t[n])))\n",
        "sites",
    ),
    "quadrature": Example(
        COUNTS
        + "param slope: real\nlatent rate ~ gamma(2, 1)\nobserve c[n] ~ poisson(rate * exp(slope * t[n]))\n",
        "quadrature",
    ),
    "groups": Example(
        COUNTS + "param level: real\nparam spread: positive\nlatent u[N] ~ normal(level, spread)\n"
        "latent gain[N] ~ log_normal(0, 0.2)\nobserve c[n] ~ poisson(exp(u[n] + gain[n] * sin(t[n])))\n",
        "adaptive quadrature",
    ),
    "conjugate": Example(
        "dim N, D\ndata Y[N, D]: real\nparam level: real\nlatent precision[N] ~ gamma(2, 1)\n"
        "latent offset[D] ~ normal(0, 1)\nobserve Y[n, d] ~ normal(level + offset[d], precision[n]^-0.5)\n",
        "conjugate",
    ),
    "tangent": Example(
        HEAD + "dim D\ndata Y[N, D]: real\nlatent u[N] ~ laplace(0, 1)\nlatent v[D] ~ normal(0, 1)\n"
        "observe Y[n, d] ~ student_t(4, u[n] + v[d], noise)\n",
        "tangents",
    ),
    "switching": Example(
        CLUSTERS + "param move[K, K]: simplex\nlatent centre[K, D] ~ normal(0, 2)\n"
        "latent z[n in N] ~ categorical(move[if n == 0 then 0 else z[n - 1]])\n"
        "observe Y[n, d] ~ normal(centre[z[n], d], noise)\n",
        "along its chain",
    ),
    "sampled": Example(
        COUNTS + "param slope: real\nlatent rate ~ gamma(2, 1)\ninfer rate by meanfield\n"
        "observe c[n] ~ poisson(rate * exp(slope * t[n]))\n",
        "sampled",
    ),
    "nuts": Example(
        COUNTS + "param slope: real\nlatent rate ~ gamma(2, 1)\ninfer rate by nuts\n"
        "observe c[n] ~ poisson(rate * exp(slope * t[n]))\n",
        "by NUTS",
    ),
    "separate": Example(
        "dim N, D\ndata t[N]: real\ndata Y[N, D]: real\nparam noise[D]: positive\nlatent f[D] ~ gp(rbf())\n"
        "observe Y[n, d] ~ normal(f[d](t[n]), noise[d])\n",
        "one problem for each",
    ),
    "hard": Example(CENTRES.replace("normal(", "student_t(9, ") + "param z[N]: K\n", "assign"),
    "search": Example(
        HEAD + "dim P = 3\ndata y[N]: real\nparam on[P]: binary\n"
        "observe y[n] ~ normal(sum(on[p] * sin((p + 1) * t[n]) for p in P), noise)\n",
        "one position at a time",
    ),
    "training": Example(
        "import nets\n" + HEAD + "dim D\ndata Y[N, D]: real\nnet curve = mlp([4], D)\noption steps = 200\n"
        "observe Y[n, d] ~ normal(curve([t[n]])[d], noise)\n",
        "Adam",
    ),
    "contrast": Example(
        "dim N\ndata t[N]: real\ndata y[N]: real\nparam gain: real\n"
        "option steps = 200\noption negatives = 2\n"
        "contrast match[i in N, j in N] = -gain * (sin(t[i]) - y[j])^2\n",
        "Adam",
    ),
    "collapsed": Example(
        "dim N, D\ndim K = 2\ndata Y[N, D]: real\nparam sparsity: positive\n"
        "latent share[N, K] ~ dirichlet(0.5)\nlatent chance[K, D] ~ beta(sparsity, 1)\n"
        "latent z[n in N, d in D] ~ categorical(share[n])\n"
        "factor sign[n in N, d in D] = "
        "log(if Y[n, d] > 0 then chance[z[n, d], d] else 1 - chance[z[n, d], d])\n",
        "collapsed",
    ),
}
