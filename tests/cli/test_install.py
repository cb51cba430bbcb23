"""What `make install` leaves in a prefix works from there."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from harness import PROGRAM, ROOT, load_fit, run

CLIENT = r"""
#include <tacit.h>

/* The library has a function of this name too. */
int context_create(void) { return 0; }

int main(int count, char **arguments) {
    TacitJob *job = tacit_create();
    tacit_option(job, "data", arguments[count - 1]);
    tacit_option(job, "output", "client.fit");
    TacitStatus status = tacit_fit(job, "curve.tacit");
    fputs(tacit_messages(job), stderr);
    tacit_destroy(job);
    return status;
}
"""


def shell(script: str, prefix: Path, interpreter: str = "bash") -> str:
    """Runs a script as a user of the prefix would, outside any `make` that is running the tests."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    environment["PATH"] = f"{prefix}/bin:{environment['PATH']}"
    environment["PKG_CONFIG_PATH"] = f"{prefix}/lib/pkgconfig"
    command = [interpreter, "-ec", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("prefix")
    # Every folder is named, since `configure` may have been given some outside its prefix.
    places = {"bin": "bin", "lib": "lib", "include": "include", "data": "share", "man": "share/man"}
    settings = [f"{name}dir={folder / place}" for name, place in places.items()]
    shell(shlex.join(["make", "-C", str(PROGRAM.parent), "install", "DESTDIR=", *settings]) + " 2>&1", folder)
    return folder


def commands() -> list[str]:
    return re.findall(r"^  (\w+)", run("--help").stdout, re.MULTILINE)


def flags(command: str) -> list[str]:
    return re.findall(r"--[\w-]+", run(command, "--help").stdout.split("Flags:")[1])


def test_the_program_and_a_client_fit_alike(prefix: Path) -> None:
    x = np.linspace(0, 6, 30)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 30)
    scipy.io.savemat("curve.mat", {"x": x, "y": y})
    with h5py.File("curve.h5", "w") as file:
        file.update(x=x, y=y)
    Path("client.c").write_text(CLIENT)
    shell("tacit new curve && tacit fit curve.tacit curve.mat", prefix)
    shell("cc client.c -o client $(pkg-config --cflags --libs tacit) && ./client curve.h5", prefix)
    program, client = load_fit(Path("curve.fit")), load_fit(Path("client.fit"))
    assert program["noise"] == pytest.approx(0.1, abs=0.04)
    assert client.objective == program.objective
    assert program.info["options"]["threads"] == len(os.sched_getaffinity(0))
    shell("tacit plot curve.fit y -o curve.png", prefix)
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


def test_the_library_exports_its_header_and_no_more(prefix: Path) -> None:
    declared = re.findall(r"\b(tacit_\w+)\(", (prefix / "include/tacit.h").read_text())
    symbols = shell(f"nm -g --defined-only {prefix}/lib/libtacit.a", prefix)
    assert set(re.findall(r" \w (\w+)$", symbols, re.MULTILINE)) == set(declared)


def test_the_manual_has_every_command_and_flag(prefix: Path) -> None:
    page = shell(f"groff -man -ww -Tascii -P-cbou -rLL=200n {prefix}/share/man/man1/tacit.1", prefix)
    sections = dict(re.findall(r"^   tacit (\w+)(.*?)(?=^ {0,3}\S)", page, re.MULTILINE | re.DOTALL))
    assert list(sections) == commands()
    for command, text in sections.items():
        assert [flag for flag in flags(command) if flag not in text] == []


COMPLETERS = {
    "bash": """. {prefix}/share/bash-completion/completions/tacit.bash
        COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _tacit tacit "${{COMP_WORDS[-1]}}"; echo "${{COMPREPLY[@]}}" """,
    # The stand-ins print what zsh would be offered.
    "zsh": """_describe() {{ print -- ${{${{(P)2}}%%:*}} }}; compadd() {{ print -- ${{@:2}} }}
        fpath=({prefix}/share/zsh/site-functions); autoload _tacit
        words=({line}); CURRENT=$#words; PREFIX=$words[-1]; _tacit""",
}


@pytest.mark.parametrize("interpreter", COMPLETERS)
def test_completion(prefix: Path, interpreter: str) -> None:
    def offered(line: str) -> set[str]:
        return set(
            shell(COMPLETERS[interpreter].format(prefix=prefix, line=line), prefix, interpreter).split()
        )

    assert offered("tacit ''") >= set(commands())
    assert offered("tacit predict fit --") == set(flags("predict"))
    assert offered("tacit new mine ''") == {model.stem for model in ROOT.glob("models/*.tacit")}
