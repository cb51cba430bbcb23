"""Equations in LaTeX: what they say, and that pdflatex compiles them."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness import MODELS, ROOT, error_of, run, write_model

AWKWARD = r"""
dim Ünit = ["a_b", "50% & $5 #1 {x} ~^ \input{missing} --", "λ 中 😀 ð"]
data y_1[Ünit]: real
param λ: positive
param 变量: real
param __: real
observe y_1[n] ~ normal(变量 + __ + [[1, 2]][0][1]^2^3, λ) where n != "a_b"
"""


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a - (b - a) - -a", "a - (b - a) - (-a)"),
        ("(a + b) * a / (b + 1)", r"\frac{(a + b) \cdot a}{b + 1}"),
        ("(-a)^2 + (a / b)^2 + (a^b)^2", r"(-a)^{2} + \left(\frac{a}{b}\right)^{2} + (a^{b})^{2}"),
        ("sum(i + a for i in 3) * sqrt(tau)", r"\left(\sum_{i \in 3} (i + a)\right) \cdot \sqrt{{\tau}}"),
        ("2.5e-3 + abs(a)", r"2.5 \times 10^{-3} + \text{abs}(a)"),
        ("(a < b) == 1 and not (a or b)", r"(a < b) = 1 \land \lnot (a \lor b)"),
    ],
)
def test_brackets_and_signs(expression: str, expected: str) -> None:
    model = write_model(
        f"param a: real\nparam b: real\nparam tau: positive\nfn abs(x) = x\nlet r = {expression}"
    )
    assert f"\nr &= {expected}\n" in run("tex", model).stdout


def test_imported_files_are_included() -> None:
    Path("parts.tacit").write_text("dim N\ndata y[N]: count\n")
    model = write_model('import "parts.tacit"\nparam m: positive\nobserve y[n] ~ poisson(m) where n > 0')
    text = run("tex", model).stdout
    assert r"y_{n} &\sim \text{poisson}(m) \qquad (n > 0)" in text
    assert r"y &\in \mathbb{N}^{N}" in text


def test_faults_are_reported() -> None:
    assert "`b` is not defined" in error_of("tex", write_model("let a = b"))
    assert "too deeply" in error_of("tex", write_model("let a = " + "sqrt(" * 300 + "1" + ")" * 300))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_compiles_every_example_and_awkward_text() -> None:
    deepest = write_model("let a = " + "sqrt(1 / " * 19 + "1" + ")" * 19)
    models = [*MODELS.glob("*.tacit"), *(ROOT / "stdlib").glob("*.tacit"), deepest, write_model("")]
    equations = "\n".join(run("tex", model).stdout for model in models)
    document = run("tex", write_model(AWKWARD), "--standalone").stdout
    Path("all.tex").write_text(
        document.replace(r"\end{document}", equations + r"\end{document}"), encoding="utf-8"
    )
    command = [
        "pdflatex",
        "-halt-on-error",
        "-interaction=nonstopmode",
        "-no-shell-escape",
        "-draftmode",
        "all.tex",
    ]
    done = subprocess.run(command, capture_output=True, encoding="latin-1", check=False, timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Missing character" not in Path("all.log").read_text(encoding="latin-1")
