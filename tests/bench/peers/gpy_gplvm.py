"""TABLE DIMENSIONS POINTS STEPS SPARSE TARGET: fits a GP-LVM, linear with spike-and-slab inputs if
SPARSE is 1, and prints its bound. It stops early at a bound of TARGET."""

import sys

import GPy
import numpy as np


def main() -> None:
    table = np.load(sys.argv[1])
    dimensions, points, steps, sparse = map(int, sys.argv[2:6])
    np.random.seed(0)  # GPy draws from the global generator
    if sparse:
        kernel = GPy.kern.Linear(dimensions, ARD=True)
        model = GPy.models.SSGPLVM(table, dimensions, kernel=kernel, num_inducing=points)
    else:
        kernel = GPy.kern.RBF(dimensions, ARD=True)
        model = GPy.models.BayesianGPLVM(table, dimensions, kernel=kernel, num_inducing=points)

    def report(*_: object, least: float = float(sys.argv[6]), **__: object) -> None:
        if (bound := np.asarray(model.log_likelihood()).item()) >= least:
            print(bound)
            sys.exit()

    model.add_observer(report, report, priority=-np.inf)
    model.optimize(max_iters=steps)
    report(least=-np.inf)


if __name__ == "__main__":
    main()
