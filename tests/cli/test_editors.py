"""The Vim and Emacs modes, in those editors: they colour the right words, and indent as `tacit fmt` does."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import MODELS, ROOT, run, write_model

SAMPLE = """param λ: positive = 1e-3  # if
let a = kernel * count
factor b = a where g == "#"
infer f by inducing(2)
"""
# For some words, part of the name of their colour in Vim and in Emacs.
COLOURS = [
    ("param", "Statement", "keyword"),
    ("positive", "Type", "type"),
    ("if", "Comment", "comment"),
    ("kernel", "none", "nil"),
    ("count", "none", "nil"),
    ("factor", "Statement", "keyword"),
    ("where", "Keyword", "keyword"),
    ('#"', "String", "string"),
    ("by", "Keyword", "keyword"),
]


def vim(program: str, path: Path, *commands: str) -> None:
    setup = f"let &rtp .= ',{ROOT}/editor/vim' | let g:tacit_program = 'absent' | set encoding=utf-8"
    start = [program, "-u", "NONE", "-i", "NONE", "-N", "-n", "-es", "--cmd", setup]
    steps = ["filetype plugin indent on", "syntax on", f"edit {path}", *commands, "wq"]
    subprocess.run(
        [*start, *(f"+{step}" for step in steps)], check=True, timeout=60, stdin=subprocess.DEVNULL
    )


def emacs(path: Path, form: str) -> str:
    command = [
        "emacs",
        "-Q",
        "--batch",
        "-l",
        f"{ROOT}/editor/emacs/tacit-mode.el",
        str(path),
        "--eval",
        form,
    ]
    return subprocess.run(command, check=True, timeout=60, capture_output=True, encoding="utf-8").stdout


def flattened() -> tuple[Path, str]:
    """The examples and the library with no indentation, and as the formatter has them."""
    sources = [*sorted(MODELS.glob("*.tacit")), *sorted((ROOT / "stdlib").glob("*.tacit"))]
    path = write_model("\n".join(source.read_text(encoding="utf-8") for source in sources))
    run("fmt", path)
    text = path.read_text(encoding="utf-8")
    return write_model(re.sub(r"(?m)^ +", "", text)), text


@pytest.mark.parametrize("program", [program for program in ("vim", "nvim") if shutil.which(program)])
def test_vim(program: str) -> None:
    places = [len(SAMPLE[: SAMPLE.index(word)].encode()) + 1 for word, _, _ in COLOURS]
    colour = "synIDattr(synID(byte2line(v:val), v:val - line2byte(byte2line(v:val)) + 1, 0), 'name')"
    vim(program, write_model(SAMPLE), f'call writefile(map({places}, "{colour}"), "colours")')
    found = [name.removeprefix("tacit") or "none" for name in Path("colours").read_text().splitlines()]
    assert found == [name for _, name, _ in COLOURS]
    path, expected = flattened()
    vim(program, path, "normal! gg=G")
    assert path.read_text(encoding="utf-8") == expected


@pytest.mark.skipif(not shutil.which("emacs"), reason="needs Emacs")
def test_emacs() -> None:
    places = " ".join(str(SAMPLE.index(word) + 1) for word, _, _ in COLOURS)
    faces = emacs(
        write_model(SAMPLE),
        f"(progn (font-lock-ensure) (dolist (at '({places})) (print (get-text-property at 'face))))",
    )
    assert [face.removeprefix("font-lock-").removesuffix("-face") for face in faces.split()] == [
        name for _, _, name in COLOURS
    ]
    path, expected = flattened()
    assert emacs(path, "(progn (indent-region (point-min) (point-max)) (princ (buffer-string)))") == expected
