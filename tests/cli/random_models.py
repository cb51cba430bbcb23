"""Random legal models with small data, each with its evidence and posterior worked out the dense way.

A model observes cells, rows by columns, whose predictor is a sum of effects. Given the params and the
unknowns that are summed over (discrete ones, and single numbers on a grid), the effects are jointly normal.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from dense import lags, log_density, matern32, rbf, same
from harness import Array
from scipy import stats
from scipy.special import expit, logsumexp

Item = TypeVar("Item")
Values = dict[str, Any]
Formula = Callable[[Values], Any]
NEW_ROWS = 2

KERNELS: dict[str, Callable[[float, Array], Array]] = {
    "rbf({v}, 1.5)": lambda v, t: rbf(v, 1.5, t, t),
    "matern32(length=2, variance={v})": lambda v, t: matern32(v, 2, t, t),
    "{v} * matern12()": lambda v, t: v * np.exp(-lags(t, t)),
    "periodic({v}, 1, 3)": lambda v, t: v * np.exp(-2 * np.sin(np.pi * lags(t, t) / 3) ** 2),
    "cosine({v}, 5)": lambda v, t: v * np.cos(2 * np.pi * lags(t, t) / 5),
    "linear({v} / 9)": lambda v, t: v / 9 * np.outer(t, t),
    "constant({v})": lambda v, t: v + 0 * lags(t, t),
    "white({v})": lambda v, t: v * same(t, t),
}
# The data's type, the law, and its log density at y given the predictor and the noise.
LIKELIHOODS: list[tuple[str, str, Callable[[Array, Array, Array], Array]]] = [
    ("count", "poisson(exp({m}))", lambda y, m, s: stats.poisson.logpmf(y, np.exp(m))),
    ("binary", "bernoulli(sigmoid({m}))", lambda y, m, s: stats.bernoulli.logpmf(y, expit(m))),
    ("count", "binomial(9, sigmoid({m}))", lambda y, m, s: stats.binom.logpmf(y, 9, expit(m))),
    ("count", "neg_binomial(exp({m}), 3)", lambda y, m, s: stats.nbinom.logpmf(y, 3, 3 / (3 + np.exp(m)))),
    ("positive", "gamma(2, exp(-({m})))", lambda y, m, s: stats.gamma.logpdf(y, 2, scale=np.exp(m))),
    ("real", "student_t(4, {m}, {s})", lambda y, m, s: stats.t.logpdf(y, 4, m, s)),
    ("real", "laplace({m}, {s})", lambda y, m, s: stats.laplace.logpdf(y, m, s)),
]


@dataclass(frozen=True)
class Effect:
    """A term of the predictor, with its mean at each row and its covariance between rows."""

    text: str
    mean: Formula = lambda _: 0.0
    covariance: Formula = lambda _: 0.0
    own: bool = False  # each column has its own copy, and the formulas take the column's values


@dataclass(frozen=True)
class Answer:
    evidence: float
    mean: Array
    sd: Array


def by_first_appearance(labels: Array) -> Array:
    order = list(dict.fromkeys(labels.tolist()))
    return np.array([order.index(label) for label in labels])


def sampled_evidence(log: Callable[[Array], Array], covariance: Array) -> float:
    """log E exp(sum log(f)) for a normal f of mean zero, by importance sampling around the mode."""
    squares, vectors = np.linalg.eigh(covariance)
    root = vectors[:, squares > 1e-9] * np.sqrt(squares[squares > 1e-9])
    mode, precision = np.zeros(root.shape[1]), 4 * np.eye(root.shape[1])
    if not len(mode):
        return float(log(np.zeros(len(root))).sum())
    points, masses = np.polynomial.hermite_e.hermegauss(15)
    masses /= masses.sum()
    for _ in range(12):  # slopes and bends are averaged over the proposal, which smooths any kink
        sd = np.sqrt((root * np.linalg.solve(precision, root.T).T).sum(1)) + 1e-3
        values = log(root @ mode + np.outer(points, sd))
        slope, bend = masses * points @ values / sd, masses * (1 - points**2) @ values / sd**2
        precision = (precision + np.eye(len(mode)) + root.T * np.maximum(bend, 0.1) @ root) / 2
        mode += 0.6 * np.linalg.solve(precision, root.T @ slope - mode)
    spread = np.linalg.cholesky(1.2 * np.linalg.inv(precision))
    noise = np.random.default_rng(0).normal(size=(1000, len(mode)))
    draws = mode + noise @ spread.T
    weights = log(draws @ root.T).sum(1) + (noise**2 - draws**2).sum(1) / 2
    return float(logsumexp(weights) + np.log(np.diag(spread)).sum() - np.log(len(draws)))


class RandomModel:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.statements: list[str] = []
        self.params: Values = {}  # a legal value for each continuous param
        self.per_column: set[str] = set()
        self.summed: dict[str, Callable[[Values], list[tuple[Any, float]]]] = {}  # values and log weights
        self.priors: list[Formula] = []
        self.assigned = False  # it has a discrete param
        self.ordered = False  # the order of the rows matters
        self.gridded = False
        self.names = (f"{letter}{number}" for number in itertools.count(1) for letter in "abcuvw")
        discrete = self.chance(0.4)
        self.rows = self.pick([1, 3, 5, 6] if discrete else [1, 2, 7, 12, 25, 25, 110])
        self.columns = self.pick([0, 0, 0, 1, 2, 3])
        self.separate = self.columns > 0 and not discrete and self.chance(0.4)
        self.make_covariates()
        makers = [
            self.intercept,
            self.slope,
            self.grouped,
            self.grouped,
            self.nested,
            self.function,
            self.function,
            self.walk,
        ]
        makers += [self.sliced, self.correlated, self.surface, self.scaled, self.scaled, self.total]
        self.effects = [
            self.pick(makers)() for _ in range(self.pick([0, 1, 1] if discrete else [1, 2, 2, 3]))
        ]
        if discrete:
            self.effects.append(
                self.pick([self.mixture, self.mixture, self.switch, self.assignment, self.chain])()
            )
            if self.chance(0.15):
                self.effects.append(self.pick([self.switch, self.assignment])())
        elif not self.separate and self.rows < 100 and self.chance(0.2):
            self.effects.append(self.not_normal())
        self.observe()

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def pick(self, items: Sequence[Item]) -> Item:
        return items[int(self.random.integers(len(items)))]

    def say(self, *statements: str) -> None:
        self.statements += [statement for statement in statements if statement not in self.statements]

    def make_covariates(self) -> None:
        total = self.rows + NEW_ROWS
        self.data: dict[str, Array] = {
            "t": self.random.integers(0, 10**5 if total > 100 else self.pick([3, 8, 1000]), total)
            * 1.001
            % 7.3,
            "x": self.random.normal(size=total),
            "g": by_first_appearance(self.random.integers(0, self.pick([1, 2, 3]), total)),
            "h": by_first_appearance(self.random.integers(0, 2, total)),
        }
        self.used: set[str] = set()
        self.say("dim N", *(["dim D"] if self.columns else []))

    def covariate(self, name: str) -> str:
        self.used.add(name)
        if name in "gh":
            self.say(f"dim {name.upper()}")
        self.say(f"data {name}[N]: {name.upper() if name in 'gh' else 'real'}")
        return f"{name}[i]"

    def owns(self) -> bool:
        return self.separate or (self.columns > 0 and self.chance(0.4))

    def param(self, kind: str, own: bool) -> tuple[str, Formula]:
        """A positive or real number: its text, and its value."""
        name, value = next(self.names), round(self.random.uniform(0.4, 1.1), 2)
        if self.chance(0.25):
            return str(value), lambda _: value
        own = self.separate or (own and self.chance(0.5))
        prior = ""
        if self.chance(0.25):
            prior, law = (
                (" ~ gamma(3, 4)", stats.gamma(3, scale=0.25))
                if kind == "positive"
                else (" ~ normal(0, 2)", stats.norm(0, 2))
            )
            self.priors.append(lambda v: law.logpdf(v[name]).sum())
        self.say(f"param {name}{'[D]' * own}: {kind}{prior}")
        self.params[name] = value + 0.1 * np.arange(self.columns) if own else value
        if own:
            self.per_column.add(name)
        return name + "[d]" * own, lambda v: v[name]

    def latent(self, own: bool, law: str, *axes: tuple[str, str]) -> str:
        """Declares a latent over (axis, index) pairs, and gives its use."""
        name, listed = next(self.names), list(axes)
        if own:
            listed.insert(self.pick([0, len(listed)]), ("d in D", "d"))
        head, use = (f"[{', '.join(part)}]" for part in zip(*listed, strict=True)) if listed else ("", "")
        self.say(f"latent {name}{head} ~ {law}")
        return name + use

    def intercept(self) -> Effect:
        own = self.owns()
        text, value = self.param("real", own)
        if self.chance(0.5):
            return Effect(text, value, own=own)
        return Effect(self.latent(own, f"normal({text}, 0.7)"), value, lambda _: 0.49, own)

    def slope(self) -> Effect:
        own, x = self.owns(), self.data["x"]
        text, value = self.param("positive", own)
        if self.chance(0.4):
            return Effect(f"{text} * {self.covariate('x')}", lambda v: value(v) * x, own=own)
        use, above = self.latent(own, f"normal(0, {text})"), x * (x > 0)
        if self.chance(0.5):
            return Effect(
                f"(if {self.covariate('x')} > 0 then x[i] * {use} else 0)",
                covariance=lambda v: value(v) ** 2 * np.outer(above, above),
                own=own,
            )
        return Effect(
            f"{self.covariate('x')} * {use}", covariance=lambda v: value(v) ** 2 * np.outer(x, x), own=own
        )

    def grouped(self) -> Effect:
        own, factor = self.owns(), self.pick("ghi")
        axis, labels = (
            (("N", "i"), np.arange(len(self.data["x"])))
            if factor == "i"
            else ((factor.upper(), self.covariate(factor)), self.data[factor])
        )
        text, sd = self.param("positive", own)
        law, use = self.pick(
            [
                (f"normal(0, {text})", "{}"),
                ("normal(0, 1)", f"{text} * {{}}"),
                (f"normal(sd=2 * {text}, mean=2)", "({} / 2 - 1)"),
            ]
        )
        return Effect(
            use.format(self.latent(own, law, axis)),
            covariance=lambda v: sd(v) ** 2 * same(labels, labels),
            own=own,
        )

    def nested(self) -> Effect:
        own, g, h = self.owns(), self.data["g"], self.data["h"]
        text, sd = self.param("positive", own)
        parent = self.latent(own, "normal(0.2, 0.6)", ("G", "j"))
        use = self.latent(
            own, f"normal({parent}, {text})", ("j in G", self.covariate("g")), ("H", self.covariate("h"))
        )
        return Effect(use, lambda _: 0.2, lambda v: same(g, g) * (0.36 + sd(v) ** 2 * same(h, h)), own)

    def kernel(self, own: bool) -> tuple[str, Formula]:
        (text, variance), t = self.param("positive", own), self.data["t"]
        first, second = self.pick(list(KERNELS)), self.pick(list(KERNELS))
        if self.chance(0.5):
            return first.format(v=text), lambda v: KERNELS[first](variance(v), t)
        sign, combine = self.pick([("+", np.add), ("*", np.multiply)])
        return f"{first.format(v=text)} {sign} {second.format(v=0.5)}", lambda v: combine(
            KERNELS[first](variance(v), t), KERNELS[second](0.5, t)
        )

    def function(self) -> Effect:
        own, g = self.owns(), self.data["g"]
        text, kernel = self.kernel(own)
        top, call = self.latent(own, f"gp({text})"), f"({self.covariate('t')})"
        if self.chance(0.1):
            self.say(f"infer {top.split('[')[0]} by inducing({self.pick([1, 4])})")
        if self.chance(0.6):
            return Effect(top + call, covariance=kernel, own=own)
        text, inner = self.kernel(own)
        law, use = self.pick([(f"gp({text}, mean={top})", "{}"), (f"gp({text})", f"{top}{call} + {{}}")])
        child = self.latent(own, law, ("G", self.covariate("g")))
        return Effect(
            use.format(child + call), covariance=lambda v: kernel(v) + inner(v) * same(g, g), own=own
        )

    def walk(self) -> Effect:
        own, name, lag = self.owns(), next(self.names), self.pick([1, 1, 2])
        (text, sd), total, d = self.param("positive", own), len(self.data["x"]), ", d" * own
        self.ordered = True
        self.say(
            f"latent {name}[n in N{d}{' in D' * own}] ~ "
            f"normal(if n < {lag} then 0 else 0.6 * {name}[n - {lag}{d}], {text})"
        )
        root = np.linalg.inv(np.eye(total) - 0.6 * np.eye(total, k=-lag))
        return Effect(f"{name}[i{d}]", covariance=lambda v: sd(v) ** 2 * root @ root.T, own=own)

    def sliced(self) -> Effect:
        own, x = self.owns(), self.data["x"]
        self.say("dim P = 3")
        use = self.latent(own, "normal(0, 0.5)", ("P", "{}"))
        text = f"{use.format(0)} + dot({use.format('1:3')}, [{self.covariate('x')}, 1])"
        return Effect(text, covariance=lambda _: 0.25 * (2 + np.outer(x, x)), own=own)

    def correlated(self) -> Effect:
        own, name, g = self.owns(), next(self.names), self.data["g"]
        design, spread = np.stack([np.ones(len(g)), self.data["x"]], 1), np.array([[0.5, 0.2], [0.2, 0.3]])
        self.say(
            'dim E = ["level", "slope"]',
            f"latent {name}[{'D, ' * own}G, E] ~ multi_normal(0, {spread.tolist()})",
        )
        at = f"{name}[{'d, ' * own}{self.covariate('g')}"
        text = f'{at}, "level"] + {at}, "slope"] * {self.covariate("x")}'
        return Effect(text, covariance=lambda _: design @ spread @ design.T * same(g, g), own=own)

    def surface(self) -> Effect:
        own, t, x = self.owns(), self.data["t"], self.data["x"]
        text, length = self.param("positive", own)
        use = (
            self.latent(own, f"gp(rbf(0.8, [2, {text}]), mean=0.3)")
            + f"([{self.covariate('t')}, {self.covariate('x')}])"
        )
        return Effect(use, lambda _: 0.3, lambda v: rbf(0.8, 2, t, t) * rbf(1, length(v), x, x), own)

    def scaled(self) -> Effect:
        """Another effect, times a covariate or under a condition."""
        inner, x = self.pick([self.grouped, self.nested, self.function, self.walk])(), self.data["x"]
        text, by = self.pick(
            [("{} * ({})", x), ("(if {} < 0 then {} else 0)", 1.0 * (x < 0)), ("cos({}) * ({})", np.cos(x))]
        )
        return Effect(
            text.format(self.covariate("x"), inner.text),
            lambda v: by * inner.mean(v),
            lambda v: np.outer(by, by) * inner.covariance(v),
            inner.own,
        )

    def total(self) -> Effect:
        """A sum over basis functions."""
        own, basis = self.owns(), np.sin(np.outer(self.data["t"], [1, 2, 3]))
        self.say("dim P = 3")
        text, sd = self.param("positive", own)
        use = self.latent(own, f"normal(0, {text})", ("P", "p"))
        return Effect(
            f"mean({use} * sin((p + 1) * {self.covariate('t')}) for p in P)",
            covariance=lambda v: sd(v) ** 2 / 9 * basis @ basis.T,
            own=own,
        )

    def not_normal(self) -> Effect:
        """One number with another prior, as a coefficient or as an sd."""
        name, x, g = next(self.names), self.data["x"], self.data["g"]
        text, law = self.pick(
            [
                ("gamma(4, 5)", stats.gamma(4, scale=0.2)),
                ("log_normal(-0.5, 0.4)", stats.lognorm(0.4, scale=np.exp(-0.5))),
            ]
        )
        grid, step = np.linspace(-5, 2, 141, retstep=True)
        self.summed[name] = lambda _: [(np.exp(u), law.logpdf(np.exp(u)) + u + np.log(step)) for u in grid]
        self.gridded = True
        self.say(f"latent {name} ~ {text}")
        if self.chance(0.3):
            return Effect(f"{name} * {self.covariate('x')}", lambda v: v[name] * x)
        if self.chance(0.4):
            use, t = self.latent(False, f"gp(matern32(1, {name}))"), self.data["t"]
            return Effect(f"{use}({self.covariate('t')})", covariance=lambda v: matern32(1, v[name], t, t))
        use = self.latent(False, f"normal(0, {name})", ("G", self.covariate("g")))
        return Effect(use, covariance=lambda v: v[name] ** 2 * same(g, g))

    def plate(self, choices: str) -> tuple[str, str, Array]:
        """A discrete unknown's axes and indices, and the position that each row reads."""
        choice, total = self.pick(choices), len(self.data["x"])
        if choice in "gh":
            return f"[{choice.upper()}]", f"[{self.covariate(choice)}]", self.data[choice]
        return ("[N]", "[i]", np.arange(total)) if choice == "i" else ("", "", np.zeros(total, int))

    def sum_over(self, name: str, at: Array, log_prior: Callable[[Values, Array], float]) -> None:
        patterns = [np.array(pattern) for pattern in itertools.product([0, 1], repeat=at.max() + 1)]
        self.summed[name] = lambda v: [(pattern, log_prior(v, pattern)) for pattern in patterns]

    def levels(self, name: str, index: str, at: Array) -> Effect:
        """What a discrete unknown picks among."""
        table, t = next(self.names), self.data["t"]
        self.say("dim K = 2")

        def level(values: Values) -> Array:
            return np.asarray(np.atleast_1d(values[name])[np.minimum(at, np.size(values[name]) - 1)])

        if self.chance(0.6):
            self.say(f"param {table}[K]: real")
            self.params[table] = np.array([-0.5, 0.8])
            return Effect(f"{table}[{name}{index}]", lambda v: v[table][level(v)])
        if self.chance(0.5):
            return Effect(
                self.latent(False, "normal(0, 1)", ("K", name + index)),
                covariance=lambda v: same(level(v), level(v)),
            )
        use = self.latent(False, "gp(rbf(1, 2))", ("K", name + index))
        return Effect(
            f"{use}({self.covariate('t')})", covariance=lambda v: rbf(1, 2, t, t) * same(level(v), level(v))
        )

    def mixture(self) -> Effect:
        name, weights, (axes, index, at) = next(self.names), next(self.names), self.plate("iigg1")
        self.say(f"param {weights}[K]: simplex", f"latent {name}{axes} ~ categorical({weights})")
        self.params[weights] = np.array([0.7, 0.3])
        self.sum_over(name, at, lambda v, pattern: np.log(v[weights][pattern]).sum())
        return self.levels(name, index, at)

    def chain(self) -> Effect:
        name, move, at = next(self.names), next(self.names), np.arange(len(self.data["x"]))
        self.say(
            f"param {move}[K, K]: simplex",
            f"latent {name}[n in N] ~ "
            f"categorical(if n == 0 then [0.5 for k in K] else {move}[{name}[n - 1]])",
        )
        self.params[move], self.ordered = np.array([[0.8, 0.2], [0.4, 0.6]]), True
        self.sum_over(name, at, lambda v, path: np.log(0.5) + np.log(v[move][path[:-1], path[1:]]).sum())
        return self.levels(name, "[i]", at)

    def switch(self) -> Effect:
        name, (axes, index, at) = next(self.names), self.plate("h1" if self.summed else "igh1")
        self.say(f"latent {name}{axes} ~ bernoulli(0.3)")
        self.sum_over(name, at, lambda _, pattern: np.log(np.where(pattern, 0.3, 0.7)).sum())
        text, size = self.param("real", False)
        wording = self.pick([f"{name}{index} * {text}", f"(if {name}{index} == 1 then {text} else 0)"])
        return Effect(wording, lambda v: size(v) * v[name][at])

    def assignment(self) -> Effect:
        name, (axes, index, at), self.assigned = next(self.names), self.plate("igh"), True
        if self.chance(0.25):
            self.say(f"param {name}{axes}: binary")
            return Effect(f"0.9 * {name}{index}", lambda v: 0.9 * v[name][np.minimum(at, len(v[name]) - 1)])
        self.say(f"param {name}{axes}: K")
        return self.levels(name, index, at)

    def observe(self) -> None:
        shape = (len(self.data["x"]), max(self.columns, 1))
        self.transposed = self.columns > 0 and self.chance(0.3)
        axes, cell = (
            ("N", "i") if not self.columns else ("D, N", "d, i") if self.transposed else ("N, D", "i, d")
        )
        head = cell.replace("i", "i in N").replace("d", "d in D")
        predictor = " + ".join(effect.text for effect in self.effects)
        self.exponential = self.chance(0.3)
        self.say(f"output m[{head}] = " + (f"exp(({predictor}) / 4)" if self.exponential else predictor))
        if self.chance(0.5):
            self.say(f"let predictor[{head}] = {predictor}")
            predictor = f"predictor[{cell}]"
        self.density: Callable[[Array, Array, Array], Array] | None
        self.noise: Formula
        kind, law, self.density = (
            self.pick(LIKELIHOODS) if self.chance(0.3) else ("real", "normal({m}, {s})", None)
        )
        noise, self.noise = self.param("positive", self.columns > 0) if "{s}" in law else ("", lambda _: 1.0)
        self.correlation = (
            0.4
            if self.columns > 1
            and not (self.density or self.separate or self.transposed)
            and self.chance(0.6)
            else 0.0
        )
        row = cell
        if self.correlation:
            row, law = "i", "multi_normal([{m} for d in D], noise)"
            self.say(
                f"let spread[d in D] = {noise}",
                "let noise[d in D, e in D] = spread[d] * spread[e] * (if d == e then 1 else 0.4)",
            )
        guarded = self.rows > 2 and self.chance(0.25)
        self.counted = (
            self.data["x"] != np.sort(self.data["x"][: self.rows])[0] if guarded else np.ones(shape[0], bool)
        )
        guard = (
            f" where {self.covariate('x')} != {float(self.data['x'][~self.counted][0])!r}" if guarded else ""
        )
        self.observed = ["y", "y2"] if self.chance(0.2) else ["y"]
        for name in self.observed:
            self.say(
                f"data {name}[{axes}]: {kind}",
                f"observe {name}[{row}] ~ {law.format(m=predictor, s=noise)}{guard}",
            )
            y = self.random.normal(size=shape) + 0.5 * self.data["x"][:, None]
            y = {
                "real": y,
                "positive": np.exp(y),
                "count": np.floor(np.abs(1.5 * y)),
                "binary": 1.0 * (y > 0),
            }[kind]
            if self.rows > 2 and self.chance(0.4):
                y[2:][self.random.random(y[2:].shape) < 0.25] = np.nan
            self.data[name] = y

    def text(self, shuffled: bool = False) -> str:
        return "\n".join(self.random.permutation(self.statements) if shuffled else self.statements) + "\n"

    def laid_out(self, cells: Array) -> Array:
        """Rows by columns, as the model declares them."""
        return cells[:, 0] if not self.columns else cells.T if self.transposed else cells

    def arrays(self, rows: Array, observed: bool = True) -> dict[str, Array]:
        arrays = {name: self.data[name][rows] for name in sorted(self.used)}
        arrays |= {name: np.char.add(name, arrays[name].astype(str)) for name in "gh" if name in arrays}
        return arrays | {name: self.laid_out(self.data[name][rows]) for name in self.observed if observed}

    def column(self, values: Values, d: int) -> Values:
        return values | {name: values[name][d] for name in self.per_column}

    def moments(self, values: Values) -> tuple[Array, Array, Array]:
        """The predictor's mean and covariance, and the noise, over all cells."""
        rows, columns = self.data["y"].shape
        mean, noise, covariance = (
            np.zeros((rows, columns)),
            np.zeros((rows, columns)),
            np.zeros((rows, columns, rows, columns)),
        )
        for d in range(columns):
            own = self.column(values, d)
            noise[:, d] = self.noise(own)
            for effect in self.effects:
                mean[:, d] += effect.mean(own)
                for e in [d] if effect.own else range(columns):
                    covariance[:, d, :, e] += effect.covariance(own)
        return mean.ravel(), covariance.reshape(mean.size, -1), noise.ravel()

    def given_summed(self, values: Values, rows: Array) -> tuple[float, Array, Array]:
        """The evidence of some rows, and the predictor's mean and variance, over the normal latents."""
        mean, covariance, noise = self.moments(values)
        y = np.concatenate(
            [
                np.where((rows & self.counted)[:, None], self.data[name], np.nan).ravel()
                for name in self.observed
            ]
        )
        seen = np.flatnonzero(np.isfinite(y))
        cells, draw, y = seen % len(mean), seen // max(self.columns, 1), y[seen]
        if not len(y):
            return 0.0, mean, np.diag(covariance)
        inner = covariance[np.ix_(cells, cells)]
        if self.density:
            density = self.density
            return (
                sampled_evidence(lambda f: density(y, mean[cells] + f, noise[cells]), inner),
                mean,
                0 * mean,
            )
        inner = inner + np.outer(noise[cells], noise[cells]) * np.maximum(
            np.eye(len(y)), self.correlation * same(draw, draw)
        )
        weights = np.linalg.solve(inner, covariance[cells]).T
        variance = np.diag(covariance) - (weights * covariance[:, cells]).sum(1)
        return log_density(inner, y - mean[cells]), mean + weights @ (y - mean[cells]), variance

    def cases(self, values: Values) -> Iterator[tuple[Values, float]]:
        for case in itertools.product(*(choices(values) for choices in self.summed.values())):
            yield (
                values | {name: value for name, (value, _) in zip(self.summed, case, strict=True)},
                sum(log for _, log in case),
            )

    def answer(self, values: Values, rows: Array) -> Answer:
        """The evidence of some rows with the params' priors, and the output's posterior at every row."""
        solved = [(prior, *self.given_summed(case, rows)) for case, prior in self.cases(values)]
        prior, log, mean, variance = (np.array(part) for part in zip(*solved, strict=True))
        if self.exponential:
            mean, variance = (
                np.exp(mean / 4 + variance / 32),
                np.expm1(variance / 16) * np.exp(mean / 2 + variance / 16),
            )
        evidence = logsumexp(prior + log)
        weights = np.exp(prior + log - evidence)
        centre, shape = weights @ mean, self.data["y"].shape
        sd = np.sqrt(np.abs(weights @ (variance + (mean - centre) ** 2)))
        return Answer(
            evidence + sum(prior(values) for prior in self.priors), centre.reshape(shape), sd.reshape(shape)
        )
