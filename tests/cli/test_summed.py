"""A sum over levels gets the same answer whether it is written by hand or left to a discrete latent."""

import numpy as np
import pytest
from harness import fit, write_arrays, write_model
from scipy.special import logsumexp
from scipy.stats import norm

RNG = np.random.default_rng(0)
Y = 5000 + 300 * (5 * RNG.normal(size=(6, 3))[RNG.integers(6, size=600)] + RNG.normal(size=(600, 3)))
MIXTURE = """dim N, D
dim K = 6
data y[N, D]: real
param w[K]: simplex
param m[K, D]: real
param s[K]: positive
fn miss(i, k) = 0.5 * sum(((y[i] - m[k]) / s[k])^2) + 1.5 * log(2 * pi)
"""
ON_LOGS = "factor f[i in N] = logsumexp(log(w[k]) - 3 * log(s[k]) - miss(i, k) for k in K)"


@pytest.mark.parametrize(
    ("factor", "rows"),
    [
        (ON_LOGS, 600),
        (ON_LOGS + " where i < 500", 500),
        ("factor f = sum(log(sum(w[k] / s[k]^3 * exp(-miss(i, k)) for k in K)) for i in N)", 600),
    ],
)
def test_a_mixture_summed_by_hand_is_fitted_as_one(factor: str, rows: int) -> None:
    got = fit(write_model(MIXTURE + factor), write_arrays(y=Y))
    latent = "latent z[N] ~ categorical(w)\nobserve y[i] ~ normal(m[z[i]], s[z[i]])"
    wanted = fit(write_model(MIXTURE + latent), write_arrays(y=Y[:rows]))
    logs = np.log(got["w"]) + norm.logpdf(Y[:rows, None], got["m"], got["s"][:, None]).sum(2)
    assert "by EM" in got.info["plan"]
    assert got.objective == pytest.approx(logsumexp(logs, axis=1).sum())
    assert got.objective == pytest.approx(wanted.objective, abs=0.05)


def test_a_latent_summed_out_under_draws_gives_the_bound_of_the_plain_sum() -> None:
    topics = """dim Token, Document, Word
    dim K = 2
    data document[Token]: Document
    data word[Token]: Word
    param topic[K, Word]: simplex
    latent share[Document, K] ~ dirichlet(2)
    infer share by meanfield
    """
    data = write_arrays(document=np.arange(60) // 20, word=np.arange(60) % 7 % 3)
    held = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
    plain, latent = (
        fit(write_model(topics + wording), data, topic=held).objective
        for wording in (
            "observe word[i] ~ categorical(dot(share[document[i]], topic))",
            """latent z[i in Token] ~ categorical(share[document[i]])
            observe word[i] ~ categorical(topic[z[i]])""",
        )
    )
    assert latent == pytest.approx(plain, abs=0.05)
