"""POINTS K OUTPUT [START]: k-means with the defaults of FAISS, but trained on every point."""

import sys

import faiss
import numpy as np

x = np.load(sys.argv[1])
model = faiss.Kmeans(x.shape[1], int(sys.argv[2]), max_points_per_centroid=len(x))
model.train(x, init_centroids=np.load(sys.argv[4]) if sys.argv[4:] else None)
np.savez(sys.argv[3], center=model.centroids, cluster=model.assign(x)[1])
