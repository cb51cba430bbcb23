"""Fits GPFA with 8 latents to the trials in an .npz, and prints the log likelihood last."""

import sys

import numpy as np
from elephant.gpfa import gpfa_core

data = np.load(sys.argv[1])
roots = [np.sqrt(data["Y"][:, data["trial"] == trial]) for trial in np.unique(data["trial"])]
trials = np.array([(root.shape[1], root) for root in roots], dtype=[("T", int), ("y", object)])
params, _ = gpfa_core.fit(trials, x_dim=8, bin_width=20.0, em_max_iters=int(sys.argv[2]))
print(gpfa_core.exact_inference_with_ll(trials, params)[1])
