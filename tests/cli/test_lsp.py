"""The language server: a session in Neovim, and then single messages, sound and faulty."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest
from harness import PROGRAM, ROOT

URI = "file:///nowhere/a%20model.tacit"
Message = dict[str, Any]


@pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim")
def test_a_session_in_neovim() -> None:
    folder = Path("a folder é")
    folder.mkdir()
    (folder / "parts.tacit").write_text("dim N, D\ndata x[N, D]: real\n")
    lines = ["import nets", 'import "parts.tacit"', "net f = dense(2)", "## Hidden units.", "output é = f(y)"]
    (folder / "model.tacit").write_text("\n".join(lines), encoding="utf-8")
    setup = f"let &rtp .= ',{ROOT}/editor/vim' | let g:tacit_program = '{PROGRAM}'"
    script = f"luafile {ROOT}/tests/cli/neovim_session.lua"
    command = [
        "nvim",
        "--clean",
        "-n",
        "--headless",
        "--cmd",
        setup,
        f"{folder}/model.tacit",
        "-c",
        script,
        "-c",
        "qa!",
    ]
    done = subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=120, stdin=subprocess.DEVNULL
    )
    assert Path("session.json").exists(), done.stderr
    seen = json.loads(Path("session.json").read_text(encoding="utf-8"))
    (error,) = seen["opened"]
    assert (error["lnum"], error["col"], error["message"].splitlines()[0]) == (4, 14, "`y` is not defined")
    assert (
        seen["hover"]["contents"]["value"] == "h is an array over [N, 2].\n\noutput  h=f(x)\n\nHidden units."
    )
    assert seen["definition"]["uri"] == (folder / "parts.tacit").resolve().as_uri()
    assert seen["definition"]["range"]["start"] == {"line": 1, "character": 5}
    assert {"x", "N", "gru", "normal", "sum", "observe"} <= {item["label"] for item in seen["completion"]}
    assert seen["formatted"] == ["output h = f(x)"]


def framed(message: Message | bytes) -> bytes:
    body = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def serve(stream: bytes) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([PROGRAM, "lsp"], input=stream, capture_output=True, check=False, timeout=120)


def exchange(*messages: Message | bytes) -> list[Message]:
    """What the server sends between `initialize` and `shutdown`."""
    session = [
        {"id": 0, "method": "initialize"},
        *messages,
        {"id": 0, "method": "shutdown"},
        {"method": "exit"},
    ]
    done = serve(b"".join(map(framed, session)))
    assert (done.returncode, done.stderr) == (0, b"")
    return [json.loads(part.partition(b"\r\n\r\n")[2]) for part in done.stdout.split(b"Content-Length")[2:-1]]


def opening(text: str, uri: str = URI) -> Message:
    return {"method": "textDocument/didOpen", "params": {"textDocument": {"uri": uri, "text": text}}}


def request(method: str, line: int, character: int) -> Message:
    params = {"textDocument": {"uri": URI}, "position": {"line": line, "character": character}}
    return {"id": 1, "method": f"textDocument/{method}", "params": params}


def ask(method: str, text: str) -> Any:
    """The answer at the `|` in the text."""
    lines = text[: text.index("|")].split("\n")
    column = len(lines[-1].encode("utf-16-le")) // 2
    return exchange(opening(text.replace("|", "")), request(method, len(lines) - 1, column))[-1]["result"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dim K = 3  # clusters\nparam w[|K]: simplex", "K is a dimension of 3.\n\ndim K = 3\n\nclusters"),
        ("dim N\nlet a[i in N] = 2 * |i", "i is a position in `N`."),
        ("fn f(v) = 2 * |v\nlet a = f([1, 2])", "v is an array over [2]."),
        ("let a = st|andardize([1, 2])", "A constant `v` gives zeros."),
        ("let a = |dot([1], [2])", "dot(a, b)\n\nJoins the last axis of a to the first of b."),
        ("let 𝑥 = [1, 2]\nlet b = (\nlet 𝑦 = 1 + 𝑥|", "𝑥 is an array over [2].\n\nlet 𝑥 = [1, 2]"),  # noqa: RUF001
    ],
)
def test_hover(text: str, expected: str) -> None:
    assert ask("hover", text)["contents"]["value"].endswith(expected)


def test_definitions_follow_scopes() -> None:
    assert ask("definition", "let x = 1\nfn f(x) = |x")["range"]["start"] == {"line": 1, "character": 5}
    assert ask("definition", "let x = |relu(1)") is None


def test_completion_offers_local_names_and_survives_syntax_errors() -> None:
    labels = [item["label"] for item in ask("completion", "fn f(width) = wi|")]
    assert "width" in labels
    assert "wavenet" not in labels
    assert "rate" in [item["label"] for item in ask("completion", "param rate: positive\nlet a = (1 + |")]


def test_an_unsaved_import_is_the_one_that_is_checked() -> None:
    parts = "file:///nowhere/parts.tacit"
    replies = exchange(
        opening('import "parts.tacit"\nlet b = a'), opening("let a = c", parts), opening("let a = 1", parts)
    )
    found = [reply["params"]["diagnostics"] for reply in replies if reply["params"]["uri"] == URI]
    assert found[0][0]["message"].startswith("cannot read /nowhere/parts.tacit")
    assert found[1][0]["message"].startswith("/nowhere/parts.tacit:1: `c` is not defined")
    assert found[2] == []


def test_every_prefix_of_a_model_gets_answers() -> None:
    text = (ROOT / "models" / "vae.tacit").read_text(encoding="utf-8")
    messages: list[Message] = []
    for end in range(0, len(text), 7):
        place = text.count("\n", 0, end), end - text.rfind("\n", 0, end) - 1
        messages += [opening(text[:end]), request("hover", *place), request("formatting", *place)]
    replies = exchange(*messages)
    assert len(replies) == len(messages)
    assert not [reply for reply in replies if "error" in reply]


def test_faulty_messages_get_errors_and_the_server_goes_on() -> None:
    replies = exchange(
        b"{not json",
        {"id": "a", "method": "no/such"},
        {"id": 2, "method": "textDocument/hover", "params": 7},
        {"method": "textDocument/didChange", "params": {"contentChanges": []}},
        opening("let a = \0"),
        request("hover", 10**12, -5),
    )
    assert [reply["error"]["code"] for reply in replies[:2]] == [-32700, -32601]
    assert replies[2]["result"] is None
    assert replies[3]["params"]["diagnostics"][0]["message"].startswith("unexpected byte 0x00")
    assert replies[4]["result"] is None


@pytest.mark.parametrize(
    "stream", [b"", b"Content-Length: 99999999999\r\n\r\n", b"Content-Length: 9\r\n\r\n{"]
)
def test_a_broken_stream_ends_the_server_with_an_error(stream: bytes) -> None:
    done = serve(stream)
    assert (done.returncode, done.stdout, done.stderr[:6]) == (1, b"", b"error:")
