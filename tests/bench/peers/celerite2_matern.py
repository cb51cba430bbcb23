"""BACK_END SERIES OUTPUT: fits a Matérn 3/2 process with a level and noise by L-BFGS, saves its posterior
mean at the data, and prints the log likelihood. BACK_END is jax or numpy."""

import importlib
import sys
from typing import Any

import celerite2
import numpy as np
from scipy.optimize import minimize


def process(package: Any, exp: Any, point: Any, x: Any) -> Any:
    """celerite2's Matérn kernel is exact as `eps` goes to 0."""
    kernel = package.terms.Matern32Term(sigma=exp(point[1]), rho=exp(point[2]), eps=1e-6)
    made = package.GaussianProcess(kernel, mean=point[0])
    made.compute(x, diag=exp(2 * point[3]), check_sorted=False, quiet=True)
    return made


def main() -> None:
    series = np.load(sys.argv[2])
    x, y = series["x"], series["y"]
    start = np.r_[y.mean(), np.log([y.std(), np.ptp(x) / np.sqrt(len(x)), y.std() / 2])]
    if sys.argv[1] == "jax":
        jax = importlib.import_module("jax")
        jax.config.update("jax_enable_x64", True)
        package = importlib.import_module("celerite2.jax")
        loss = jax.jit(
            jax.value_and_grad(
                lambda u, x, y: -process(package, jax.numpy.exp, u, x).log_likelihood(y) / len(y)
            )
        )
        best = minimize(loss, start, (jax.device_put(x), jax.device_put(y)), "L-BFGS-B", jac=True)
    else:
        best = minimize(
            lambda u: -process(celerite2, np.exp, u, x).log_likelihood(y) / len(y), start, method="L-BFGS-B"
        )
    np.save(sys.argv[3], process(celerite2, np.exp, best.x, x).predict(y))
    print(-best.fun * len(y))


if __name__ == "__main__":
    main()
