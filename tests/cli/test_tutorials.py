"""Runs each page of docs/tutorials from top to bottom, beside the project's models and examples.

A block is run if it is fenced as `sh` or `python`, or is indented and starts with `tacit`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import MODELS, PROGRAM, ROOT, load_fit, run, write_table

PAGES = sorted(ROOT.glob("docs/tutorials/*.md"))
BLOCK = re.compile(
    r"^```(\w*)\n(.*?)^```$|(?<=\n\n)(    tacit [^\n]*\n(?:    [^\n]*\n)*)", re.MULTILINE | re.DOTALL
)
INTERPRETERS = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def steps(page: Path) -> list[tuple[str, str]]:
    """The language and text of each block to run."""
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    blocks = [("sh", indented) if indented else (language, text) for language, text, indented in found]
    return [(language, text) for language, text in blocks if language in INTERPRETERS]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_commands_run(page: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for folder in "models", "examples":
        Path(folder).symlink_to(ROOT / folder)
    monkeypatch.setenv("PATH", str(PROGRAM.parent), prepend=os.pathsep)
    assert any("tacit " in text for _, text in steps(page))
    for language, text in steps(page):
        command = [*INTERPRETERS[language], text]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False, timeout=600)
        assert done.returncode == 0, f"{text}\n{done.stderr}"


@pytest.mark.parametrize(
    ("language", "command"),
    [("python", [sys.executable, "-c"]), ("r", ["Rscript", "-e"]), ("matlab", ["octave-cli", "--eval"])],
)
def test_a_fit_opens_elsewhere(language: str, command: list[str], monkeypatch: pytest.MonkeyPatch) -> None:
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    monkeypatch.setenv("PATH", str(PROGRAM.parent), prepend=os.pathsep)
    run(
        "fit",
        MODELS / "gp_regression.tacit",
        write_table(x=range(6), y=[0, 2, 3, 2.5, 1, 1.2]),
        "-o",
        "curve",
    )
    blocks = BLOCK.findall((ROOT / "docs" / "command-line.md").read_text(encoding="utf-8"))
    (snippet,) = (text for fence, text, _ in blocks if fence == language)
    done = subprocess.run([*command, snippet], capture_output=True, encoding="utf-8", check=True, timeout=60)
    fitted = load_fit(Path("curve"))
    printed = [float(word) for word in done.stdout.split()]
    assert printed == pytest.approx([fitted["curve.sd"][0], fitted.objective], rel=1e-5)
