"""POINTS K OUTPUT [START]: k-means with scikit-learn's defaults."""

import sys

import numpy as np
from sklearn.cluster import KMeans

start = np.load(sys.argv[4]) if sys.argv[4:] else "k-means++"
model = KMeans(int(sys.argv[2]), init=start, random_state=0).fit(np.load(sys.argv[1]))
np.savez(sys.argv[3], center=model.cluster_centers_, cluster=model.labels_)
