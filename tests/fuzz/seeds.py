"""Writes each target's first inputs and its dictionary in the working folder. target.c gives their forms."""

import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
NUMBERS = "0 -1 1e308 1e-320 0.5 65536 1000000000 2147483648 4294967296 9223372036854775807 nan inf"
NPY = (
    "'descr': 'shape': 'fortran_order': True False <f8 >f4 <f2 <f16 |b1 >i2 <u8 <U3 |S2 <M8[D] <M8[ns] |O (),"
)
WORDS = {
    "model": " ".join(
        sorted(
            {
                word
                for page in [ROOT / "docs" / "language.md", ROOT / "docs" / "nets.md"]
                for code in re.findall(r"`([^`]+)`", page.read_text(encoding="utf-8"))
                for word in re.findall(r"\w+\(?|[^\w\s]{2}", code)
            }
        )
    ),
    "file": 'NA NaN #N/A null TRUE "" 2024-03-31 T14:30 +01:00 1,5 [[ ]] {"a": \ufeff',
    "npy": NPY,
    "argument": "expression time replicate Replicate= Obs= .T :: [: ,:] ::-1 ...",
    "fit": NPY
    + ' null true [] {} "by": "set": "levels": "held": "holdout": "new_data": "chance": .sd .prob .se',
    "editor": "Content-Length: /didChange /didClose \\u0000 \\ud83d\\ude00 \\r %20 null [] {}",
}


def arrays() -> list[bytes]:
    values = np.arange(6).reshape(2, 3)
    saved = []
    for kind in ["<f8", ">f4", "f2", "g", "?", ">i2", "u8", "U3", "S2", "M8[D]"]:
        stream = io.BytesIO()
        np.save(stream, values.astype(kind, order="F" if ">" in kind else "C"))
        saved.append(stream.getvalue())
    return saved


def members(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        return b"\n++".join(name.encode() + b"\n" + archive.read(name) for name in archive.namelist())


def fits() -> list[bytes]:
    seeds = []
    for number, folder in enumerate(sorted((ROOT / "tests" / "fits").iterdir())):
        shutil.copytree(folder, f"fits/{number}", dirs_exist_ok=True)
        parts = [json.dumps(json.loads((folder / "fit.json").read_text()), separators=(",", ":")).encode()]
        parts += [(folder / name).read_bytes() for name in ["labels.json", "trace.csv"]]
        parts += [members(folder / name) for name in ["values.npz", "data.npz"]]
        seeds.append(bytes([number]) + b"\n@@".join(parts))
    return seeds


def session(text: str, method: str) -> bytes:
    document = {"uri": "file:///absent/a.tacit"}
    place = {"textDocument": document, "position": {"line": 3, "character": 22}}
    messages = [
        {"id": 1, "method": "initialize"},
        {"method": "textDocument/didOpen", "params": {"textDocument": document | {"text": text}}},
        {"id": 2, "method": f"textDocument/{method}", "params": place},
        {"method": "textDocument/didChange", "params": place | {"contentChanges": [{"text": "dim é"}]}},
        {"id": 3, "method": "shutdown"},
        {"method": "exit"},
    ]
    return "\n".join(map(json.dumps, messages)).encode()


def main() -> None:
    paths = [*ROOT.glob("models/*.tacit"), *ROOT.glob("tests/errors/*.tacit")]
    models = [re.sub(r"(?m)^#.*\n", "", path.read_text(encoding="utf-8")) for path in sorted(paths)]
    short = "dim N\ndata y[N]: real\nfn f(v[I], a=1) = sum(v) * a # é\nobserve y[n] ~ normal(f(y), 1)\n"
    seeds = {
        "model": [text.encode() for text in models],
        "file": [
            *arrays()[:2],
            b'a;"b c";when\n1,5;x;2024-03-31T14:30:05.5+01:00\n',
            b'title\r\n,a,b\r\nx,1,NA\r\n"y""",2e3,TRUE\r\n',
            b'{"a": [[1, null], [2, 3]], "b": {"c": ["x"]}}',
        ],
        "npy": [array[10:] for array in arrays()],
        "argument": [b"expression,1[0:46:1,-1].T", b"2[::-1]\nObs=0:20,30:\nObs=3:5", b"2\nReplicate=0:2"],
        "fit": fits(),
        "editor": [session(short, method) for method in ["hover", "definition", "completion", "formatting"]],
    }
    for name in ["examples/gene.csv", "models/hierarchical_gp.tacit"]:
        shutil.copy(ROOT / name, ".")
    for target, inputs in seeds.items():
        Path(target).mkdir(exist_ok=True)
        for number, seed in enumerate(inputs):
            Path(target, f"seed{number}").write_bytes(seed)
        words = f"{WORDS[target]} {NUMBERS} {WORDS['model'] * (target == 'editor')}".split()
        lines = ('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n' for word in words)
        Path(f"{target}.dict").write_text("".join(lines))


if __name__ == "__main__":
    main()
