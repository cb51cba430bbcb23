"""Runs each page of docs/tutorials from top to bottom, beside the project's models and examples.

A block is run if it is fenced as `sh` or `python`, or is indented and starts with `tacit`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import PROGRAM, ROOT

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
