"""POINTS K OUTPUT: k-means with scikit-learn's defaults."""

import sys

import numpy as np
from sklearn.cluster import KMeans

model = KMeans(int(sys.argv[2]), random_state=0).fit(np.load(sys.argv[1]))
np.savez(sys.argv[3], center=model.cluster_centers_, cluster=model.labels_)
