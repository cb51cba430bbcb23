"""TOKENS K WORDS OUTPUT: LDA by 1,000 sweeps of collapsed Gibbs sampling, on all cores, with fixed priors."""

import sys

import numpy as np
import tomotopy  # type: ignore[import-not-found]

tokens, topics = np.load(sys.argv[1]), int(sys.argv[2])
model = tomotopy.LDAModel(k=topics, alpha=0.1, eta=0.01, seed=1)
model.optim_interval = 0
for words in np.split(tokens["word"], np.flatnonzero(np.diff(tokens["doc"])) + 1):
    model.add_doc([str(word) for word in words])
model.train(1000)
topic = np.zeros((topics, int(sys.argv[3])))
topic[:, [int(word) for word in model.used_vocabs]] = [model.get_topic_word_dist(k) for k in range(topics)]
np.savez(sys.argv[4], share=[doc.get_topic_dist() for doc in model.docs], topic=topic)
