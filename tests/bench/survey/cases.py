"""What is surveyed: a row for each model. Its twin is the file of the same name in twins/."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from numpy.random import Generator

from . import draws

HERE = Path(__file__).parent
ROOT = HERE.parents[2]


@dataclass(frozen=True)
class Case:
    name: str
    draw: Callable[[Generator, int], draws.Arrays]
    along: str  # the dimension that grows, and that new data extend
    size: int  # its usual length
    power: int = 1  # the job needs time in proportion to this power of the length
    steps: int = 0  # a cap on training, after which twins' objectives need not agree
    without: tuple[str, ...] = ()  # commands that mean nothing for this model

    @property
    def model(self) -> Path:
        own = HERE / f"models/{self.name}.tacit"
        return own if own.exists() else ROOT / f"models/{self.name}.tacit"

    @property
    def twin(self) -> Path:
        return HERE / f"twins/{self.name}.tacit"


NO_NEW_DATA = ("predict", "score", "select")

CASES = [
    Case("bayesian_gpfa", draws.spike_counts, "Bin", 1000),
    Case("bayesian_gplvm", draws.manifold, "N", 200),
    Case("bayesian_gplvm_linear", draws.factors, "N", 2000),
    Case("bayesian_pca", draws.factors, "N", 1000),
    Case("c3po", draws.events, "Event", 10_000, steps=3, without=("simulate",)),
    Case("c3po_ahead", draws.events, "Event", 10_000, steps=30, without=("simulate",)),
    Case("c3po_likelihood", draws.events, "Event", 10_000, steps=10, without=("simulate",)),
    Case("eight_schools", draws.schools, "School", 80),
    Case("factor_analysis", draws.factors, "N", 2000),
    Case("gaussian_mixture", draws.clusters, "Point", 5000),
    Case("gp_classifier", draws.surface, "Obs", 200, power=3),
    Case("gp_on_means", draws.one_gene, "Obs", 140, power=2, without=NO_NEW_DATA),
    Case("gp_regression", draws.curve, "Obs", 2000),
    Case("gpfa", draws.trials, "Bin", 600),
    Case("hierarchical_gp", draws.one_gene, "Obs", 280),
    Case("hierarchical_gp_clusters", draws.time_courses, "Gene", 200),
    Case("hierarchical_gp_deep", draws.replicates, "Obs", 2000),
    Case("hierarchical_gp_genome", draws.time_courses, "Gene", 1000, without=NO_NEW_DATA),
    Case("horseshoe", draws.sparse_slopes, "N", 300),
    Case("kmeans", draws.clusters, "Point", 100_000, without=("select",)),
    Case("mixed_model", draws.sleep, "Obs", 10_000),
    Case("nmf", draws.parts, "N", 200),
    Case("own_parts", draws.seasons, "Obs", 200),
    Case("poisson_gplvm", draws.tuned_counts, "N", 100),
    Case("poisson_hmm", draws.switching, "Bin", 10_000),
    Case("poisson_mixed_model", draws.grouped_counts, "Obs", 10_000),
    Case("pooled_gp", draws.one_gene, "Obs", 280),
    Case("sparse_gp_regression", draws.surface, "Obs", 2000),
    Case("spike_slab_gplvm", draws.factors, "N", 2000),
    Case("spike_sorting", draws.waveforms, "Spike", 5000),
    Case("two_views", draws.factors, "N", 1000),
    Case("vae", draws.manifold, "N", 2000, steps=300),
    Case("block_model", draws.network, "Node", 200, power=2, without=NO_NEW_DATA),
    Case("cca", draws.factors, "N", 2000),
    Case("disease_map", draws.areas, "Area", 200, power=3),
    Case("frailty", draws.lifetimes, "Obs", 2000),
    Case("item_response", draws.answers, "Person", 500),
    Case("mixed_logistic", draws.crossed, "Obs", 4000),
    Case("regression_mixture", draws.experts, "Obs", 3000),
    Case("topics", draws.documents, "Token", 10_000),
    Case("volatility", draws.returns, "Day", 2000),
    Case("zero_inflated", draws.extra_zeros, "Obs", 3000),
]
