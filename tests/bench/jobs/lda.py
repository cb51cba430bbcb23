"""Latent Dirichlet allocation, beside tomotopy. The objective is the log probability of a held-out token."""

from collections.abc import Iterator

import numpy as np

from ..measure import PEERS, Bench, Floats
from ..table import Comparison, Entry

TOPICS = 20


def compare(bench: Bench, docs: int, words: int) -> Comparison:
    """The corpus has five times as many topics as the model, and its words' frequencies follow Zipf's law."""
    random = np.random.default_rng(0)
    topic = random.gamma(0.05, 1, (5 * TOPICS, words)) / np.arange(10, words + 10)
    topic /= topic.sum(1, keepdims=True)
    shares = random.dirichlet(np.full(len(topic), 0.03), docs)
    word = np.concatenate([random.choice(words, 200, p=share @ topic) for share in shares])
    used, word = np.unique(word, return_inverse=True)
    doc, held = np.repeat(np.arange(docs), 200), random.random(len(word)) < 0.1
    path, saved = bench.scratch / "tokens.npz", bench.scratch / "topics.npz"
    np.savez(path, doc=doc[~held], word=word[~held])
    known = held & np.isin(word, word[~held])

    def held_out(share: Floats, topic: Floats) -> float:
        return float(np.log((share[doc[known]] * topic.T[word[known]]).sum(1)).mean())

    sizes = [f"--set=Doc={docs}", f"--set=Word={len(used)}", f"--set=K={TOPICS}"]
    timing = bench.tacit("lda", path, *sizes)
    tacit = Entry("Tacit", timing, held_out(bench.fitted("share"), bench.fitted("topic")))
    timing = bench.peer(PEERS / "tomotopy_lda.py", path, TOPICS, len(used), saved)
    objective = None if timing.stopped else held_out(**np.load(saved))
    peer = Entry("tomotopy, 1,000 sweeps", timing, objective, goal=None if bench.options.quick else 10)
    return Comparison(f"LDA, {(~held).sum():,} tokens, K = {TOPICS}", tacit, [peer])


def run(bench: Bench) -> Iterator[Comparison]:
    yield compare(bench, 100, 1_000) if bench.options.quick else compare(bench, 2_200, 10_000)
