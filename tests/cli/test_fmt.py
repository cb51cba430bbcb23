"""The formatter changes white space and nothing else."""

import random
import re
from pathlib import Path

import pytest
from harness import MODELS, ROOT, error_of, run, write_model

SOURCES = [*sorted(MODELS.glob("*.tacit")), *sorted((ROOT / "stdlib").glob("*.tacit"))]
TOKEN = re.compile(r'#.*|"[^"]*"|[\d.]+[eE][-+]?\d+|[\w.]+|[<>=!]=|>>|\S')


def formatted(text: str) -> str:
    path = write_model(text)
    run("fmt", path)
    return path.read_bytes().decode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        (
            "\ufeff\r\n\r\ndim  N,D\t#why \r\n\r\n\r\ndata x [ N ] :real",
            "dim N, D  #why\n\ndata x[N]: real\n",
        ),
        ("let a=- x [ 1 : , : ] ^ - 2--1*f (b = 1)", "let a = -x[1:, :]^-2 - -1 * f(b=1)\n"),
        ("let a=if not(b)then[1]else(2)", "let a = if not (b) then [1] else (2)\n"),
        ('let a = g=="x  #  y"', 'let a = g == "x  #  y"\n'),
        ("fn f(x){return-x}", "fn f(x) { return -x }\n"),
        (
            "fn f(x){\n\n# one\nlet y=x+ # two\n\n# three\n1\nreturn y\n# four\n\n  }",
            "fn f(x) {\n    # one\n    let y = x +  # two\n        # three\n        1\n"
            "    return y\n    # four\n}\n",
        ),
        (
            "let a = f(\n1, g(\n2\n)\n)\nfactor b = a\nwhere 1",
            "let a = f(\n    1, g(\n        2\n    )\n)\nfactor b = a\n    where 1\n",
        ),
    ],
)
def test_layout(text: str, expected: str) -> None:
    assert formatted(text) == expected
    assert formatted(expected) == expected


def test_any_spacing_of_the_examples_gives_them_back() -> None:
    generator = random.Random(0)

    def respaced(line: str) -> str:
        return "".join(generator.choice([" ", "\t", "   "]) + token for token in TOKEN.findall(line))

    texts = [formatted(source.read_text(encoding="utf-8")) for source in SOURCES]
    copies = [write_model("\n".join(map(respaced, text.splitlines()))) for text in texts]
    run("fmt", *copies)
    for source, copy, text in zip(SOURCES, copies, texts, strict=True):
        assert copy.read_text(encoding="utf-8") == text
        assert TOKEN.findall(text) == TOKEN.findall(source.read_text(encoding="utf-8"))


def test_check_names_the_place_and_changes_nothing() -> None:
    good, bad = write_model("dim N\n"), write_model("dim N\nlet a=1\n")
    run("fmt", "--check", good)
    assert error_of("fmt", "--check", bad, good).startswith(f"{bad}:2:6: error")
    assert bad.read_text() == "dim N\nlet a=1\n"


@pytest.mark.parametrize(
    "text", [b"let  a = (1\n", b"dim  N # a\0b\n", b"let  a = 1 # b\r+ 2\n", b"let  \xff = 1\n"]
)
def test_text_that_cannot_be_formatted_is_left_alone(text: bytes) -> None:
    bad, good = Path("bad.tacit"), write_model("dim  N")
    bad.write_bytes(text)
    done = run("fmt", bad, good, status=1)
    assert done.stderr.startswith("bad.tacit:")
    assert bad.read_bytes() == text
    assert good.read_text() == "dim N\n"


def test_links_and_permissions_are_kept() -> None:
    model, link = write_model("dim  N"), Path("link.tacit")
    model.chmod(0o640)
    link.symlink_to(model)
    run("fmt", link)
    assert (link.is_symlink(), model.read_text(), model.stat().st_mode & 0o777) == (True, "dim N\n", 0o640)
    assert sorted(Path().iterdir()) == [link, model]
