"""Runs each page of docs/tutorials from top to bottom, beside the project's models and examples.

A block is run if it is fenced as `sh` or `python`, or is indented and starts with `tacit`.
"""

import shutil
from pathlib import Path

import pytest
from harness import MODELS, ROOT, load_fit, run, write_table
from pages import INTERPRETERS, blocks, blocks_in, run_block


@pytest.mark.parametrize("name", sorted(page.stem for page in ROOT.glob("docs/tutorials/*.md")))
def test_the_commands_run(name: str) -> None:
    for folder in "models", "examples":
        Path(folder).symlink_to(ROOT / folder)
    steps = [(fence, text) for fence, text in blocks(f"docs/tutorials/{name}.md") if fence in INTERPRETERS]
    assert any("tacit " in text for _, text in steps)
    for language, text in steps:
        run_block(INTERPRETERS[language], text)


@pytest.mark.parametrize(
    ("language", "command"),
    [("python", INTERPRETERS["python"]), ("r", ["Rscript", "-e"]), ("matlab", ["octave-cli", "--eval"])],
)
def test_a_fit_opens_elsewhere(language: str, command: list[str]) -> None:
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    run(
        "fit",
        MODELS / "gp_regression.tacit",
        write_table(x=range(6), y=[0, 2, 3, 2.5, 1, 1.2]),
        "-o",
        "curve",
    )
    (snippet,) = blocks_in("docs/command-line.md", language)
    fitted = load_fit(Path("curve"))
    printed = [float(word) for word in run_block(command, snippet).split()]
    assert printed == pytest.approx([fitted["curve.sd"][0], fitted.objective], rel=1e-5)
