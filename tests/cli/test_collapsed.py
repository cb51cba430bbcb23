"""Mixed membership by collapsed updates, against enumeration, the updates in NumPy and a simulated truth."""

import itertools
from typing import Any

import numpy as np
import pytest
from harness import (
    Array,
    Fit,
    fit,
    given_params,
    predict,
    run,
    run_json,
    score,
    simulate,
    write_arrays,
    write_model,
)
from numpy.testing import assert_allclose
from scipy import special, stats

HEAD = "dim Token\ndim Doc = {docs}\ndim Word = {words}\ndim K = {levels}\n"
ROWS = "data doc[Token]: Doc\ndata word[Token]: Word\n"
TABLES = "latent share[Doc, K] ~ dirichlet(0.3)\nlatent topic[K, Word] ~ dirichlet(0.1)\n"
PICK = "latent z[i in Token] ~ categorical(share[doc[i]])\n"
OBSERVE = "observe word[i] ~ categorical(topic[z[i]])\n"
LDA = ROWS + TABLES + PICK + OBSERVE
DOCS, WORDS, LEVELS = 40, 30, 3
SIZES = HEAD.format(docs=DOCS, words=WORDS, levels=LEVELS)


def pick(random: np.random.Generator, weights: Array) -> Array:
    picked: Array = (random.random((len(weights), 1)) > np.cumsum(weights, 1)[:, :-1]).sum(1)
    return picked


def corpus(
    docs: int = DOCS, words: int = WORDS, levels: int = LEVELS, each: int = 50, shares: Any = 0.3
) -> dict[str, Array]:
    random = np.random.default_rng(1)
    share = random.dirichlet(np.ones(levels) * shares, docs)
    topic = random.dirichlet(np.full(words, 0.1), levels)
    doc = np.repeat(np.arange(docs), each)
    z = pick(random, share[doc])
    return {"doc": doc, "word": pick(random, topic[z]), "z": z, "share": share, "topic": topic}


TRUTH = corpus()
DOC, WORD = TRUTH["doc"], TRUTH["word"]


def collapsed(text: str, *flags: object, **data: Array) -> Fit:
    got = fit(write_model(text), write_arrays(**(data or {"doc": DOC, "word": WORD})), "--threads=1", *flags)
    assert "collapsed updates" in got.info["plan"]
    assert got.info["stop"] == "converged"
    return got


def chances(got: Fit | dict[str, Array]) -> Array:
    product: Array = got["share"] @ got["topic"]
    return product


def evidence(counts: Array, prior: float) -> float:
    """Of a sequence with these counts, for a Dirichlet along the last axis."""
    total = prior * counts.shape[-1]
    cells = special.gammaln(prior + counts) - special.gammaln(prior)
    return float(cells.sum() - (special.gammaln(total + counts.sum(-1)) - special.gammaln(total)).sum())


def tally(shape: tuple[int, ...], places: tuple[Any, ...], counts: Any = 1) -> Array:
    table = np.zeros(shape)
    np.add.at(table, places, counts)
    return table


TINY = {"doc": np.array([0, 0, 0, 0, 1, 1, 1, 2, 2]), "word": np.array([0, 0, 1, 1, 2, 2, 2, 0, 2])}
TINY_COUNTS = np.array([1, 2, 0, 3, 1, 12, 1, 2, 1])


@pytest.mark.parametrize(
    ("likelihood", "weights"),
    [
        (OBSERVE, np.ones(9)),
        (OBSERVE + "factor again[i in Token] = log(topic[z[i], word[i]])\n", np.full(9, 2)),
        ("data n[Token]: count\nfactor seen[i in Token] = n[i] * log(topic[z[i], word[i]])\n", TINY_COUNTS),
    ],
)
def test_the_objective_is_just_below_the_bound_by_enumeration(likelihood: str, weights: Array) -> None:
    doc, word = TINY["doc"], TINY["word"]
    data = TINY | ({"n": weights} if "n[" in likelihood.replace("again[", "") else {})
    got = collapsed(HEAD.format(docs=3, words=3, levels=2) + ROWS + TABLES + PICK + likelihood, **data)
    cases = np.array(list(itertools.product(range(2), repeat=len(doc))))
    joint = np.array(
        [
            evidence(tally((3, 2), (doc, z)), 0.3) + evidence(tally((2, 3), (z, word), weights), 0.1)
            for z in cases
        ]
    )
    log_q = np.log(got["z.prob"][np.arange(len(doc)), cases]).sum(1)
    bound = np.exp(log_q) @ (joint - log_q)
    assert bound - 1 < got.objective <= bound + 1e-5 < special.logsumexp(joint)


def test_certain_levels_give_the_evidence() -> None:
    got = collapsed(HEAD.format(docs=DOCS, words=WORDS, levels=1) + LDA)
    assert got.objective == pytest.approx(evidence(np.bincount(WORD, minlength=WORDS), 0.1), abs=1e-6)


@pytest.fixture(scope="module", name="plain")
def plain_fit(tmp_path_factory: pytest.TempPathFactory) -> Fit:
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("plain"))
        got = collapsed(SIZES + LDA + "output chance[d in Doc, w in Word] = dot(share[d], topic[:, w])\n")
        return Fit(got.path.resolve(), got.info, got.values)


def test_each_token_goes_where_the_others_draw_it(plain: Fit) -> None:
    own = plain["z.prob"]
    shares, topics = 0.3 + tally((DOCS, LEVELS), (DOC,), own), 0.1 + tally((WORDS, LEVELS), (WORD,), own)
    weights = (shares[DOC] - own) * (topics[WORD] - own) / (topics.sum(0) - own)
    assert_allclose(own, weights / weights.sum(1, keepdims=True), atol=1e-3)
    assert_allclose(plain["share"], shares / shares.sum(1, keepdims=True), rtol=1e-5)
    assert_allclose(plain["topic.sd"][0], np.sqrt(stats.dirichlet(topics[:, 0]).var()), rtol=1e-5)
    assert_allclose(plain["chance"], chances(plain), atol=2e-3)
    assert np.abs(plain["topic"][:, None] - TRUTH["topic"]).sum(2).min(0).max() < 0.15
    assert (np.diff(own.sum(0)) < 0).all()
    assert plain.info["objective"]["kind"] == "elbo"
    assert plain.trace[-1] == pytest.approx(plain.objective)


TABLE = tally((DOCS, WORDS), (DOC, WORD))
CELLS = np.nonzero(TABLE)
MULTINOMIAL = (special.gammaln(TABLE.sum(1) + 1) - special.gammaln(TABLE + 1).sum(1)).sum()
SHUFFLED = np.random.default_rng(2).permutation(len(DOC))
MIXTURE = "dot(share[doc[i]], topic)"


@pytest.mark.parametrize(
    ("text", "data", "shift"),
    [
        (LDA, {"doc": DOC[SHUFFLED], "word": WORD[SHUFFLED]}, 0),
        (LDA, {"doc": np.r_[DOC, 0, 5], "word": np.r_[WORD, np.nan, np.nan]}, 0),
        (ROWS + TABLES + f"observe word[i] ~ categorical({MIXTURE})\n", {}, 0),
        (
            "data word[Doc, Token]: Word\n"
            + TABLES
            + "latent z[d in Doc, i in Token] ~ categorical(share[d])\n"
            "observe word[d, i] ~ categorical(topic[z[d, i]])\n",
            {"word": WORD.reshape(DOCS, -1)},
            0,
        ),
        (
            ROWS + "data n[Token]: count\n" + TABLES + "factor seen[i in Token] = "
            "n[i] * log(sum(topic[k, word[i]] * share[doc[i], k] for k in K))\n",
            {"doc": CELLS[0], "word": CELLS[1], "n": TABLE[CELLS]},
            0,
        ),
        (
            "data Y[Doc, Word]: count\n" + TABLES + "observe Y[d] ~ multinomial(50, dot(share[d], topic))\n",
            {"Y": TABLE},
            MULTINOMIAL,
        ),
    ],
    ids=["shuffled", "gaps", "summed", "slots", "weighted", "table"],
)
def test_wordings_agree(plain: Fit, text: str, data: dict[str, Array], shift: float) -> None:
    got = collapsed((SIZES if "Token" in text else SIZES.replace("dim Token\n", "")) + text, **data)
    assert got.objective == pytest.approx(plain.objective + shift, abs=0.05)
    assert_allclose(chances(got), chances(plain), atol=1e-3)


@pytest.mark.parametrize(
    ("other", "rule"),
    [
        (
            "latent level ~ normal(0, 1)\nparam noise: positive\nobserve y[n] ~ normal(level, noise)\n",
            "integrated",
        ),
        (
            "param sd: positive\nlatent u[N] ~ normal(0, sd)\nobserve y[n] ~ poisson(exp(u[n]))\n",
            "adaptive quadrature",
        ),
    ],
)
def test_an_unrelated_part_keeps_its_own_rule(other: str, rule: str) -> None:
    y = np.random.default_rng(3).poisson(np.exp(np.linspace(-2, 2, 25)))
    other = "dim N\ndata y[N]: count\n" + other
    fitted = "param a: positive\n" + LDA.replace("0.3", "a")
    alone, topics = fit(write_model(other), write_arrays(y=y)), collapsed(SIZES + fitted)
    both = collapsed(SIZES + other + fitted, doc=DOC, word=WORD, y=y)
    assert rule in both.info["plan"]
    assert both.info["warnings"] == alone.info["warnings"]
    assert both.objective == pytest.approx(alone.objective + topics.objective, abs=0.01)
    # Beside a collapsed part, sds leave out the params' uncertainty.
    errors = {name: value for name, value in alone.values.items() if name.endswith(".se")}
    for name, value in (given_params(alone).values | errors | topics.values).items():
        by_draws = name.endswith((".low", ".high"))  # as many as the whole fit's work allows
        assert name == "objective" or by_draws or np.allclose(both[name], value, atol=0.01), name


def test_concentrations_are_fitted() -> None:
    truth = corpus(400, 100, 3, 60, shares=[0.15, 0.4, 1])
    tables = "param a[K]: positive\nparam b: positive\n" + TABLES.replace("0.3", "a").replace("0.1", "b")
    text = HEAD.format(docs=400, words=100, levels=3) + ROWS + tables + PICK + OBSERVE
    got = collapsed(text, "--restarts=2", doc=truth["doc"], word=truth["word"])
    assert_allclose(np.sort(got["a"]), [0.15, 0.4, 1], rtol=0.3)
    assert got["b"] == pytest.approx(0.1, rel=0.3)


def test_several_observes_and_known_labels_share_the_tables() -> None:
    random = np.random.default_rng(4)
    tag = pick(random, np.array([[0.8, 0.2], [0.1, 0.9], [0.5, 0.5]])[TRUTH["z"]])
    flag = (random.random(len(DOC)) < np.array([0.1, 0.5, 0.9])[TRUTH["z"]]) * 1.0
    flag[::7] = np.nan
    label = TRUTH["share"].argmax(1)
    more = (
        "dim Tag = 2\ndata tag[Token]: Tag\nlatent style[K, Tag] ~ dirichlet(1)\n"
        "observe tag[i] ~ categorical(style[z[i]])\n"
        "data flag[Token]: binary\nlatent rate[K] ~ beta(1, 2)\nobserve flag[i] ~ bernoulli(rate[z[i]])\n"
        "data label[Doc]: K\nobserve label[d] ~ categorical(share[d])\n"
    )
    got = collapsed(SIZES + LDA + more, doc=DOC, word=WORD, tag=tag, flag=flag, label=label)
    own = got["z.prob"]
    shares = 0.3 + tally((DOCS, LEVELS), (DOC,), own) + np.eye(LEVELS)[label]
    assert_allclose(got["share"], shares / shares.sum(1, keepdims=True), rtol=1e-5)
    assert_allclose(got["rate"], (1 + own[flag == 1].sum(0)) / (3 + own[flag >= 0].sum(0)), rtol=1e-5)
    assert (got["z"] == TRUTH["z"]).mean() > 0.8
    assert_allclose(got["rate"], [0.1, 0.5, 0.9], atol=0.06)
    assert_allclose(got["style"][:, 0], [0.8, 0.1, 0.5], atol=0.06)


PEOPLE = "dim Person = 30\ndim Locus = 60\ndim K = 2\nlatent freq[K, Locus] ~ beta(0.5, 0.8)\n"
ANCESTRY = "latent share[Person, K] ~ dirichlet(0.4)\n"
COPIES = "dim Copy\ndata allele[Person, Locus, Copy]: binary\n"
ALLELES = "observe allele[p, l, c] ~ bernoulli(freq[z[p, l, c], l])\n"


def test_admixture_in_four_wordings() -> None:
    random = np.random.default_rng(5)
    chance = random.dirichlet([0.4, 0.4], 30) @ random.beta(0.5, 0.8, (2, 60))
    allele = (random.random((30, 60, 2)) < chance[..., None]) * 1.0
    allele[random.random((30, 60)) < 0.1] = np.nan
    genotype = allele.sum(2)
    origin = "latent z[p in Person, l in Locus, c in Copy] ~ "
    picked = collapsed(
        PEOPLE + COPIES + ANCESTRY + origin + "categorical(share[p])\n" + ALLELES, allele=allele
    )
    got = picked["share"] @ picked["freq"]
    assert np.sqrt(np.mean((got - chance) ** 2)) < 0.085
    switch = "latent share[Person] ~ beta(0.4, 0.4)\n" + origin + "bernoulli(share[p])\n"
    switched = collapsed(PEOPLE + COPIES + switch + ALLELES, allele=allele)
    assert switched.objective == pytest.approx(picked.objective, abs=0.05)
    assert_allclose(np.c_[1 - switched["share"], switched["share"]] @ switched["freq"], got, atol=2e-3)
    wide = "data G[Person, Locus]: count\nobserve G[p, l] ~ binomial(2, dot(share[p], freq[:, l]))\n"
    long = (
        "dim Row\ndata person[Row]: Person\ndata locus[Row]: Locus\ndata G[Row]: count\n"
        "observe G[r] ~ binomial(2, dot(share[person[r]], freq[:, locus[r]]))\n"
    )
    person, locus = np.nonzero(genotype >= 0)
    rows = {"person": person, "locus": locus, "G": genotype[person, locus]}
    for text, data in (wide, {"G": genotype}), (long, rows):
        summed = collapsed(PEOPLE + ANCESTRY + text, **data)
        assert summed.objective == pytest.approx(
            picked.objective + np.log(2) * (genotype == 1).sum(), abs=0.05
        )
        assert_allclose(summed["share"] @ summed["freq"], got, atol=2e-3)


@pytest.mark.parametrize("likelihood", [PICK + OBSERVE, f"observe word[i] ~ categorical({MIXTURE})\n"])
def test_new_and_held_out_tokens(likelihood: str) -> None:
    doc, word = DOC[SHUFFLED], WORD[SHUFFLED]
    text = SIZES + ROWS + TABLES + likelihood
    got = collapsed(text, doc=doc[20:], word=word[20:])
    held = collapsed(text, "--holdout=Token=0:20", doc=doc, word=word)
    assert held.objective == pytest.approx(got.objective, abs=1e-6)
    for n in range(2):
        one = score(got, write_arrays(doc=doc[n : n + 1], word=word[n : n + 1]))
        assert one == pytest.approx(np.log(chances(got)[doc[n], word[n]]), abs=0.02)
    new = score(got, write_arrays(doc=doc[:20], word=word[:20]))
    assert new == pytest.approx(np.log(chances(got)[doc[:20], word[:20]]).sum(), abs=1)
    assert held.info["holdout"]["value"] == pytest.approx(new, abs=1e-3)
    guess = predict(got, write_arrays(doc=doc[:3]))
    assert_allclose(guess["word.prob"], chances(got)[doc[:3]], atol=0.01)


def test_a_new_document_gets_its_shares() -> None:
    text = SIZES.replace(f"Doc = {DOCS}", "Doc") + LDA
    got = collapsed(text, doc=DOC[:-50], word=WORD[:-50])
    new = predict(got, write_arrays(doc=DOC[-50:], word=WORD[-50:]))
    assert np.abs(new["share"][-1] @ got["topic"] - chances(TRUTH)[-1]).sum() < 0.3
    assert_allclose(new["share"][-1], (0.3 + new["z.prob"].sum(0)) / 50.9, rtol=1e-4)


def test_draws_and_a_fit_that_goes_on(plain: Fit) -> None:
    drawn = simulate(plain.path, "--posterior")
    assert_allclose(drawn["topic"].sum(1), 1)
    assert 0.7 < np.std((drawn["share"] - plain["share"]) / plain["share.sd"]) < 1.3
    likeliest = plain["z.prob"].max(1)
    assert np.mean(drawn["z"] == plain["z"]) == pytest.approx(likeliest.mean(), abs=0.02)
    again = collapsed(SIZES + LDA, "--init", plain.path)
    assert again.info["starts"] == 1
    assert_allclose(again["topic"], plain["topic"], atol=1e-3)


def test_levels_that_are_params_reach_the_best_of_all() -> None:
    doc, word = TINY["doc"], TINY["word"]
    hard = PICK.replace("latent z[i in Token]", "param z[i in Token]: K")
    got = collapsed(HEAD.format(docs=3, words=3, levels=2) + ROWS + TABLES + hard + OBSERVE, **TINY)

    def joint(z: Any, doc: Array = doc, word: Array = word) -> float:
        return evidence(tally((3, 2), (doc, z)), 0.3) + evidence(tally((2, 3), (z, word)), 0.1)

    assert got.objective == pytest.approx(joint(got["z"]), abs=1e-6)
    assert got.objective == pytest.approx(max(map(joint, itertools.product(range(2), repeat=9))), abs=1e-6)
    new = score(got, write_arrays(doc=[1], word=[2]))
    assert new == pytest.approx(np.log(got["topic"][:, 2].max()), abs=1e-3)


def test_no_topic_is_lost_in_a_pair_of_twins() -> None:
    truth = corpus(1500, 1000, 20, 80, shares=0.1)
    text = HEAD.format(docs=1500, words=1000, levels=20) + LDA.replace("0.3", "0.1")
    got = collapsed(text, doc=truth["doc"], word=truth["word"])
    assert np.abs(got["topic"][:, None] - truth["topic"]).sum(2).min(0).max() < 0.4


def test_threads_share_a_large_corpus_and_change_nothing() -> None:
    truth = corpus(3000, 600, 9, 30)
    text = HEAD.format(docs=3000, words=600, levels=9) + ROWS + TABLES
    text += f"observe word[i] ~ categorical({MIXTURE})\n"
    one, three = (collapsed(text, f"--threads={n}", doc=truth["doc"], word=truth["word"]) for n in (1, 3))
    assert [name for name, value in one.values.items() if (value != three[name]).any()] == []
    assert_allclose(one["topic.counts"].sum(0), np.bincount(truth["word"], minlength=600), rtol=1e-5)
    assert np.abs(one["topic"][:, None] - truth["topic"]).sum(2).min(0).max() < 0.25


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (LDA.replace("share[Doc, K]", "share[K]").replace("share[doc[i]]", "share"), None),
        (
            LDA + "param rate[K]: positive\nobserve doc[i] ~ categorical([rate[z[i]] + d for d in Doc])\n",
            "pick",
        ),
        (LDA + "infer z by meanfield\n", "another method"),
    ],
)
def test_other_models_are_left_to_other_rules(text: str, reason: str | None) -> None:
    arguments = write_model(SIZES + text), write_arrays(doc=DOC, word=WORD)
    assert "collapsed" not in run_json("explain", *arguments)["plan"]
    lines = run("explain", *arguments).stdout.splitlines()
    assert any("collapsed updates: " in line and (reason or "own shares") in line for line in lines)
