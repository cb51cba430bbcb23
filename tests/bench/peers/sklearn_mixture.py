"""POINTS K OUTPUT: a Gaussian mixture with scikit-learn's defaults. Prints the log likelihood."""

import sys

import numpy as np
from sklearn.mixture import GaussianMixture

x = np.load(sys.argv[1])
model = GaussianMixture(int(sys.argv[2]), random_state=0)
cluster = model.fit_predict(x)
np.savez(sys.argv[3], weight=model.weights_, center=model.means_, spread=model.covariances_, cluster=cluster)
print(model.score(x) * len(x))
