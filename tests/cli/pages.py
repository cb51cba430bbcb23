"""The examples in the project's Markdown pages, and running them."""

import os
import re
import subprocess
import sys

from harness import PROGRAM, ROOT

BLOCK = re.compile(
    r"^```(\w*)\n(.*?)^```$|(?<=\n\n)(    tacit [^\n]*\n(?:    [^\n]*\n)*)", re.MULTILINE | re.DOTALL
)
INTERPRETERS = {"sh": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def text_of(page: str) -> str:
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page: str) -> list[tuple[str, str]]:
    """The language and text of each block. A model's has none, and an indented `tacit` command's is `sh`."""
    found = BLOCK.findall(text_of(page))
    return [("sh", indented) if indented else (language, text) for language, text, indented in found]


def blocks_in(page: str, language: str) -> list[str]:
    return [text for fence, text in blocks(page) if fence == language]


def run_block(interpreter: list[str], text: str) -> str:
    """What a block prints, with the program on the path. It must succeed."""
    environment = {**os.environ, "PATH": f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [*interpreter, text], capture_output=True, encoding="utf-8", check=False, timeout=600, env=environment
    )
    assert done.returncode == 0, f"{text}\n{done.stderr}"
    return done.stdout
