"""GENES DESIGN STRIDE: fits every STRIDE-th gene, and prints the seconds and the summed log likelihood."""

import sys
import time

import GPy
import numpy as np
from numpy.typing import NDArray


def fit(inputs: NDArray[np.float64], samples: NDArray[np.float64]) -> float:
    top = GPy.kern.Matern32(1, variance=1, lengthscale=2, name="gene")
    # Hierarchical adds into the top kernel's cached matrix, which spoils the gradient of its variance.
    cached = top.K
    top.K = lambda *arguments: cached(*arguments).copy()
    kernel = GPy.kern.Hierarchical([top, GPy.kern.Matern32(1, variance=0.1, lengthscale=4, name="replicate")])
    standard = (samples - samples.mean()) / samples.std()
    model = GPy.models.GPRegression(inputs, standard[:, None], kernel, noise_var=0.01)
    model.optimize()
    return float(model.log_likelihood())


def main() -> None:
    replicate, hours = np.loadtxt(sys.argv[2], delimiter=",", unpack=True)
    genes = np.loadtxt(sys.argv[1], delimiter=",", usecols=range(1, len(hours) + 1), comments=None, ndmin=2)
    # Hierarchical needs each replicate's rows together, and labels that count from 0.
    order = np.argsort(replicate, kind="stable")
    inputs = np.column_stack([hours, np.unique(replicate, return_inverse=True)[1]])[order]
    began = time.perf_counter()
    total = sum(fit(inputs, samples[order]) for samples in genes[:: int(sys.argv[3])])
    print(time.perf_counter() - began, total)


if __name__ == "__main__":
    main()
