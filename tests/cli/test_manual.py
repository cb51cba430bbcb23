"""The models, commands and names in the README and in the pages on the language."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import MODELS, PROGRAM, ROOT, fit, run, write_arrays, write_model
from pages import INTERPRETERS, blocks_in, run_block, text_of

PAGES = "docs/language.md", "docs/nets.md", "docs/inference.md", "docs/search.md"
EXAMPLES = {text.split("\n")[0]: text for page in PAGES for text in blocks_in(page, "")}

STATES = "dim K = 2\nparam start[K]: simplex\nparam move[K, K]: simplex\n"
# What an example leaves unsaid, by the words that it opens with. Each definition is put to use.
SURROUNDINGS = {
    "observe y[t]": f"""{STATES}dim T
        data y[T]: real
        param rho: real
        param noise: positive
        param a: probability
        factor smooth[t in T] = -(level[t] - state[t])^2""",
    "latent x[t in T]": """dim T
        data y[T]: real
        param a: real
        param s: positive""",
    "latent level": """dim Area = 12
        dim Edge = 11
        data y[Area]: real
        let left[e in Edge] = floor(1 * e)
        let right[e in Edge] = floor(1 * e) + 1
        observe y ~ normal(level + phi, 1)""",
    "observe wage": """dim N
        data y[N]: real
        let age = standardize(y)
        let cap = 1
        let wage = min(y, cap)
        let wait = exp(y)
        let ended = y < 1
        let visits = floor(wait)
        param a: real
        param b: real
        param s: positive
        param rate: positive
        param shape: positive
        param p: probability""",
    "fn centered": """dim N
        data y[N]: real
        param noise: positive
        latent f ~ gp(damped())
        observe y[i] ~ logistic(f(i) + unit(centered(y))[i], noise)""",
    "net gated": """import nets
        dim N, D
        data x[N, D]: real
        data y[N]: real
        net f = smoother() >> gated(1)
        observe y[n] ~ normal(f(x)[n, 0], 1)""",
    "latent state": f"""{STATES}dim Bin, Trial
        data y[Bin]: real
        data trial[Bin]: Trial
        observe y[t] ~ normal(state[t], 1)""",
}


@pytest.mark.parametrize("opening", EXAMPLES)
def test_each_model_is_fitted(opening: str) -> None:
    rest = [text for words, text in SURROUNDINGS.items() if opening.startswith(words)]
    model = "\n".join([EXAMPLES[opening], *rest])
    x = np.random.default_rng(0).normal(size=(12, 2))
    arrays = {"x": x, "y": x.sum(axis=1), "sigma": np.ones(12), "trial": np.arange(12) // 6}
    data = write_arrays(**{name: array for name, array in arrays.items() if f"data {name}[" in model})
    assert np.isfinite(fit(write_model(model), data, "--steps", 2, "--restarts", 1).objective)


def test_the_readme_shows_its_model_and_draws_its_figure() -> None:
    def statements(text: str) -> list[str]:
        return [code for line in text.splitlines() if (code := line.partition("#")[0].strip())]

    (model,) = blocks_in("README.md", "")
    assert statements(model) == statements(text_of("models/hierarchical_gp.tacit"))
    for name, target in ("models", MODELS), ("examples", ROOT / "examples"), ("build", PROGRAM.parent):
        Path(name).symlink_to(target)
    (commands,) = (text for text in blocks_in("README.md", "sh") if text.startswith("build/tacit"))
    run_block(INTERPRETERS["sh"], commands)
    assert "<svg" in Path("gene.svg").read_text(encoding="utf-8")


def tables(page: str, heading: str) -> list[list[str]]:
    """The cells of each row under a heading."""
    section = text_of(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]


def test_the_library_has_each_name_that_is_listed() -> None:
    rows = tables("docs/language.md", "The library") + tables("docs/nets.md", "The library")
    names = [name for row in rows for name in re.findall(r"`([a-z]\w*)(?:\([^`]*\))?`", row[0])]
    assert len(names) > 100
    run("check", write_model("import nets\n" + "".join(f"let use{i} = {n}\n" for i, n in enumerate(names))))


def test_each_change_to_a_model_is_accepted() -> None:
    original = text_of("models/c3po.tacit")
    rows = [re.findall("`(.*?)`", "|".join(row)) for row in tables("docs/nets.md", "Changing a model")]
    changes = [row for row in rows if row]
    assert changes
    for *added, line in changes:
        model = original
        if line.startswith("encoder("):
            dims = set(re.findall(r"\b[A-Z]\w+", added[0])) - {"Event"}
            model = model.replace("mlp(widths, Z)", added.pop()).replace("encoder(feature[:, i])", line)
            added.append(f"dim {', '.join(dims)}")
        else:
            model = re.sub(f"(?m)^{re.escape(line.split(' = ')[0])} = .*", line, model)
        assert model != original
        run("check", write_model("\n".join([model, *added])))


def test_each_link_leads_somewhere() -> None:
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), f"{page} links to {file}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
                anchors = [re.sub(r"[^\w -]", "", words).lower().replace(" ", "-") for words in headings]
                assert anchor in anchors, f"{page} links to {file}#{anchor}"
