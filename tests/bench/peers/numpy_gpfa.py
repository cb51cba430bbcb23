"""Runs fit(Y) of the given Python file on the counts in an .npz, and prints its bound."""

import runpy
import sys

import numpy as np

print(runpy.run_path(sys.argv[1])["fit"](np.load(sys.argv[2])["Y"])["elbo"])
