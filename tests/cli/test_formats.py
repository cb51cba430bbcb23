"""The conventions inside HDF5, JSON and MATLAB files, compressed files and sparse matrices."""

import gzip
import hashlib
import json
import subprocess
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from harness import PROGRAM, Array, error_of, fit, run, write_arrays, write_model
from numpy.testing import assert_allclose, assert_array_equal

VECTOR = "dim N\ndata y[N]: real\nobserve y ~ normal(0, 1)\n"
MATRIX = "dim N, D\ndata Y[N, D]: real\nobserve Y ~ normal(0, 1)\n"
FACTOR = "dim N, G\ndata g[N]: G\nlatent p[G] ~ dirichlet(1)\nobserve g[i] ~ categorical(p)\n"
LONG_FORM = """dim Entry, N, D
data row[Entry]: N
data column[Entry]: D
data value[Entry]: real
observe value ~ normal(0, 1)
"""
RASTER = "dim Neuron, Bin\ndata Y[Neuron, Bin]: count\ndata time[Bin]: real\nobserve Y[n, t] ~ poisson(1)\n"
THIN = scipy.sparse.random(6, 5, 0.4, format="csr", random_state=0)
TABLE = THIN.toarray()
IDS = [2**60 + 1, 2**60 + 2, 2**60 + 1]


def bound(model: str, *arguments: object) -> dict[str, Array]:
    """The data as the fit holds them, with their missing cells and labels."""
    with np.load(fit(write_model(model), *arguments).path / "data.npz") as archive:
        return dict(archive)


def labels(data: dict[str, Array], factor: str = "g", dim: str = "G") -> list[str | None]:
    return [None if np.isnan(code) else data[f"{dim}.labels"][int(code)] for code in data[factor]]


def shown_from_a_pipe(path: str) -> str:
    contents = Path(path).read_bytes()
    done = subprocess.run([PROGRAM, "show", "/dev/stdin"], input=contents, capture_output=True, check=True)
    return done.stdout.decode()


def test_gzip_holds_any_format() -> None:
    np.savetxt("a.txt.gz", TABLE)
    got = fit(write_model(MATRIX + "output seen = Y\n"), "Y=a.txt.gz")
    packed = Path("a.txt.gz").read_bytes()
    assert_array_equal(got["seen"], TABLE)
    assert hashlib.sha256(packed).hexdigest() in json.dumps(got.info)
    assert "6 x 5" in shown_from_a_pipe(str(write_arrays(Y=TABLE)))
    Path("cut.gz").write_bytes(packed[:-9])
    assert "cut short" in error_of("show", "cut.gz")
    Path("a.json.gz").write_bytes(gzip.compress(b'{"y": [1,') + gzip.compress(b" 2]}"))
    assert_array_equal(bound(VECTOR, "a.json.gz")["y"], [1, 2])


@pytest.mark.parametrize("unit", ["Y", "M", "W", "15m"])
def test_numpy_dates_and_durations_are_days(unit: str) -> None:
    dates = np.array(["1969-11-20", "2024-03-31T10:15", "NaT"], "M8[m]").astype(f"M8[{unit}]")
    durations = np.array([-3, 14, "NaT"], f"m8[{unit}]")
    path = write_arrays(y=dates, gap=durations)
    got = bound(VECTOR + "data gap[N]: real\nobserve gap ~ normal(0, 1)\n", path)
    day = np.timedelta64(1, "D")
    assert_allclose(got["y"], (dates.astype("M8[s]") - np.datetime64(0, "s")) / day)
    assert_allclose(got["gap"], durations.astype("m8[s]") / day)


def test_json_as_python_and_pandas_write_it() -> None:
    Path("a.json").write_text(json.dumps({"y": [1, np.nan], "z": [-np.inf], "g": [*IDS, 2**64 - 1, None]}))
    assert_array_equal(bound(VECTOR, "a.json")["y"], [1, np.nan])
    assert "is -inf" in error_of("check", write_model(VECTOR), "y=a.json:z")
    assert labels(bound(FACTOR, "a.json")) == [*map(str, [*IDS, 2**64 - 1]), None]
    records: list[dict[str, Any]] = [{"id": 'NaN, "a"', "u": 1, "v": 2.5}, {"v": 4, "id": "b"}]
    for text in json.dumps(records, indent=2), "\n".join(map(json.dumps, records)):
        Path("b.json").write_text(text)
        got = bound(MATRIX, "Y=b.json")
        assert_array_equal(got["Y"], [[1, 2.5], [np.nan, 4]])
        assert list(got["N.labels"]) == ['NaN, "a"', "b"]
    Path("c.json").write_text(json.dumps({"rows": records}))
    assert_array_equal(bound(VECTOR, "y=c.json:rows.v")["y"], [2.5, 4])
    for first, second in ("0", "1"), ("a", "b"):
        Path("d.json").write_text(json.dumps({"y": {first: 5, second: 6}, "x": {second: 2, first: 1}}))
        assert_array_equal(bound(VECTOR + "data x[N]: real\noutput seen = x\n", "d.json")["x"], [1, 2])
    Path("e.json").write_bytes(b'{"g":\n["caf\xe9"]}')
    assert "line 2, is not UTF-8" in error_of("show", "e.json")


def test_long_integers_stay_apart_in_matlab() -> None:
    structs = np.array([(np.int64(number),) for number in IDS], dtype=[("g", "O")])
    cells = np.array([np.array(IDS[:2]), np.array(IDS[2:])], dtype=object)
    scipy.io.savemat("a.mat", {"s": structs, "c": cells})
    for source in "a.mat", "g=a.mat:c":
        assert labels(bound(FACTOR, source)) == list(map(str, IDS))


def test_netcdf_is_unpacked() -> None:
    with h5py.File("a.nc", "w") as file:
        file.attrs["_NCProperties"] = np.bytes_("version=2")
        file["packed"] = np.array([100, -9999, 300, 9000], "i2")
        file["packed"].attrs.update(_FillValue=[-9999], scale_factor=0.01, add_offset=280, valid_max=5000)
        file["masked"] = np.array([1, 9.969209968386869e36, -999.9, 4], "f4")
        file["masked"].attrs["missing_value"] = -999.9
        file["time"] = [0, 6, 12, 48]
        file["time"].attrs["units"] = "hours since 1970-01-11 00:00:00"
        file["g"] = np.array([list("ab\0"), list("c  "), list("ab ")], "S1")
        file["n"] = np.zeros(4, "f4")
        file["n"].attrs["NAME"] = np.bytes_("This is a netCDF dimension but not a netCDF variable.   4")
    assert_allclose(bound(VECTOR, "y=a.nc:packed")["y"], [281, np.nan, 283, np.nan])
    assert_array_equal(bound(MATRIX, "Y=a.nc:masked")["Y"], [[1], [np.nan], [np.nan], [4]])
    assert_array_equal(bound(VECTOR, "y=a.nc:time")["y"], [10, 10.25, 10.5, 12])
    assert labels(bound(FACTOR, "a.nc")) == ["ab", "c", "ab"]
    assert "there is no array 'n'" in error_of("check", write_model(VECTOR), "y=a.nc:n")


def test_hdf5_names_links_and_user_blocks() -> None:
    with h5py.File("other.h5", "w") as file:
        file["y"] = [9.0]
    with h5py.File("a.h5", "w", userblock_size=1024) as file:
        file.create_dataset("g", data=[5, 0, 7], dtype=h5py.enum_dtype({"low": 0, "high": 5}, "i2"))
        file["padded"], file["latin"] = np.array([b"a  ", b"a", b"a b"]), np.array([b"a", b"caf\xe9"])
        file["run/y"], file["outside"] = [True, False], h5py.ExternalLink("other.h5", "/")
        file["again"], file["chain"] = h5py.SoftLink("/run"), h5py.SoftLink("again/y")
        file["run/loop"], file["escape"] = h5py.SoftLink("/run"), h5py.SoftLink("/outside/y")
    assert labels(bound(FACTOR, "a.h5")) == ["high", "low", None]
    assert labels(bound(FACTOR, "g=a.h5:padded")) == ["a", "a", "a b"]
    for source in "a.h5", "y=a.h5:again/y", "y=a.h5:chain":
        assert_array_equal(bound(VECTOR, source)["y"], [1, 0])
    listed = shown_from_a_pipe("a.h5")
    assert "string 1 is not UTF-8" in listed
    assert "escape" not in listed


def test_an_unreadable_dataset_matters_only_if_it_is_needed() -> None:
    with h5py.File("a.h5", "w") as file:
        file["newer"], file["y"] = np.arange(7.0), [1.0, 2]
        layout = b"\3\1" + np.array([file["newer"].id.get_offset(), 56], "<u8").tobytes()
    Path("a.h5").write_bytes(Path("a.h5").read_bytes().replace(layout, b"\x63" + layout[1:]))
    assert_array_equal(bound(VECTOR, "a.h5")["y"], [1, 2])
    assert "newer layout" in error_of("check", write_model(VECTOR), "y=a.h5:newer")


def test_matlab_7_3_is_read_around_a_function_handle() -> None:
    def put(name: str, kind: str, values: Array | None = None) -> Any:
        node = file.create_group(name) if values is None else file.create_dataset(name, data=values.T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    def text(name: str, word: str) -> Any:
        return put(name, "char", np.frombuffer(word.encode("utf-16-le"), "u2")[None]).ref

    with h5py.File("a.mat", "w", userblock_size=512) as file:
        put("a", "function_handle"), put("s", "struct"), put("s/f", "function_handle"), put("t", "struct")
        put("s/Y", "double", TABLE)
        put("s/name", "string", np.ones((6, 1), "u4")).attrs["MATLAB_object_decode"] = 3
        empty = put("#refs#/a", "canonical empty", np.zeros(2, "u8"))
        empty.attrs["MATLAB_empty"] = 1
        file["t/g"] = np.array(
            [[text("#refs#/b", "é")], [empty.ref], [text("#refs#/c", "bc")]], h5py.ref_dtype
        )
        trials = [put("#refs#/d", "double", TABLE[:, :2]).ref, put("#refs#/e", "double", TABLE[:, 2:]).ref]
        put("cells", "cell", np.array([trials], h5py.ref_dtype))
        thin, columns = put("thin", "double"), THIN.tocsc()
        thin.attrs["MATLAB_sparse"] = 6
        thin["jc"], thin["ir"], thin["data"] = columns.indptr, columns.indices, columns.data
    with Path("a.mat").open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    for source in "a.mat", "Y=a.mat:cells", "Y=a.mat:thin":
        assert_array_equal(bound(MATRIX, source)["Y"], TABLE)
    assert_array_equal(bound(VECTOR, "y=a.mat:thin.value")["y"], THIN.data)
    assert labels(bound(FACTOR, "a.mat")) == ["é", None, "bc"]
    assert shown_from_a_pipe("a.mat").count("it is an object") == 3


def write_sparse(form: str) -> str:
    """The same matrix in each format. The coordinates are shuffled, and each cell comes in two halves."""
    listed = THIN.tocoo()
    order = np.random.default_rng(0).permutation(2 * THIN.nnz) % THIN.nnz
    halves = scipy.sparse.coo_matrix((listed.data[order] / 2, (listed.row[order], listed.col[order])), (6, 5))
    if form == "mtx":
        scipy.io.mmwrite("a.mtx", halves, precision=17)
        return "a.mtx"
    if form == "mat":
        scipy.io.savemat("a.mat", {"Y": THIN})
        return "a.mat"
    scipy.sparse.save_npz("a.npz", halves if form == "coo" else THIN.asformat(form))
    return "a.npz"


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "mtx", "mat"])
def test_a_sparse_matrix_is_a_table_or_a_long_form(form: str) -> None:
    path = write_sparse(form)
    assert_array_equal(bound(MATRIX, f"Y={path}")["Y"], TABLE)
    assert_array_equal(bound(MATRIX, f"Y={path}:[::-2,1:].T")["Y"], TABLE[::-2, 1:].T)
    got, listed = bound(LONG_FORM, path), THIN.sorted_indices().tocoo()
    assert labels(got, "row", "N") == list(map(str, listed.row))
    assert labels(got, "column", "D") == list(map(str, listed.col))
    assert_array_equal(got["value"], listed.data)
    got = bound(LONG_FORM + "data u[D]: real\noutput seen = u\n", path, write_arrays(u=np.arange(5)))
    assert_array_equal(got["u"][got["column"].astype(int)], listed.col)


def test_a_vast_sparse_matrix_is_never_filled_in() -> None:
    size = 2_000_000
    Path("a.mtx").write_text(
        f"%%MatrixMarket matrix coordinate real general\n{size} {size} 2\n2 1 5\n{size} 3 7\n"
    )
    assert "as a table of 2000000 x 2000000 it needs" in error_of("check", write_model(MATRIX), "Y=a.mtx")
    assert_array_equal(bound(MATRIX, "Y=a.mtx", "--take", "N=0:2", "--take", "D=0:2")["Y"], [[0, 0], [5, 0]])
    assert_array_equal(bound(LONG_FORM, "a.mtx")["value"], [5, 7])
    assert "2 stored values" in run("show", "a.mtx").stdout


def test_matrix_market_symmetries_and_faults() -> None:
    square = TABLE[:5]
    for matrix in square + square.T, square - square.T:
        for form in matrix, scipy.sparse.coo_matrix(matrix):
            scipy.io.mmwrite("a.mtx", form)
            assert "symmetric" in Path("a.mtx").read_text()
            assert_allclose(bound(MATRIX, "Y=a.mtx")["Y"], matrix)
    for entries, fault in ("0 1", "line 3 names a cell outside"), ("", "too soon"), ("1 1\n2 2", "line 4 is"):
        Path("b.mtx").write_text(f"%%MatrixMarket matrix coordinate pattern general\n2 2 1\n{entries}")
        assert fault in error_of("check", write_model(MATRIX), "Y=b.mtx")
    np.savez("c.npz", format="csr", shape=[2, 2], indptr=[0, 1, 2], indices=[0, 2], data=[1, 1])
    assert "do not agree" in error_of("check", write_model(MATRIX), "Y=c.npz")


def test_10x_labels_lie_beside_the_matrix_or_inside_it() -> None:
    scipy.io.mmwrite("s1_matrix.mtx", THIN)
    Path("s1_features.tsv.gz").write_bytes(
        gzip.compress("".join(f"{id}\tname\n" for id in "abcdef").encode())
    )
    Path("s1_barcodes.tsv").write_text("\r\n".join("vwxyz"))
    with h5py.File("a.h5", "w") as file:
        columns = THIN.tocsc()
        file.create_group("matrix").update(data=columns.data, indices=columns.indices, indptr=columns.indptr)
        file["matrix"].update({"shape": [6, 5], "barcodes": list("vwxyz"), "features/id": list("abcdef")})
    for source in "Y=s1_matrix.mtx", "Y=a.h5":
        got = bound(MATRIX, source, "--take", "N=b,e", "--take", "D=w,x")
        assert_allclose(got["Y"], TABLE[[1, 4], 1:3])
    Path("s1_barcodes.tsv").write_text("v\nw\n")
    assert "has 2 labels" in error_of("check", write_model(MATRIX), "Y=s1_matrix.mtx")


def test_anndata() -> None:
    with h5py.File("a.h5ad", "w") as file:
        file.create_group("X").update(data=THIN.data, indices=THIN.indices, indptr=THIN.indptr)
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": [6, 5]})
        file["obs/cell"], file["var/_index"] = list("abcdef"), list("vwxyz")
        file["obs"].attrs["_index"], file["var"].attrs["_index"] = "cell", "_index"
        file["obs/g/codes"], file["obs/g/categories"] = [1, 0, -1, 1, 1, 0], ["NA", "ZA"]
        file["obs/age/values"], file["obs/age/mask"] = np.arange(6), np.arange(6) == 2
        file["obs/g"].attrs["encoding-type"] = "categorical"
        file["obs/age"].attrs["encoding-type"] = "nullable-integer"
    age = "data age[N]: real\nobserve age ~ normal(0, 1)\n"
    got = bound(MATRIX + age, "Y=a.h5ad:X", "a.h5ad", "--take", "N=b,c")
    assert_array_equal(got["Y"], TABLE[1:3])
    assert_array_equal(got["age"], [1, np.nan])
    assert list(got["D.labels"]) == list("vwxyz")
    assert labels(bound(FACTOR, "a.h5ad")) == ["ZA", "NA", None, "ZA", "ZA", "NA"]
    got, rows = bound(LONG_FORM + age, "a.h5ad"), THIN.tocoo().row
    assert labels(got, "row", "N") == ["abcdef"[row] for row in rows]
    assert_array_equal(got["age"], [np.nan if row == 2 else row for row in np.unique(rows)])


def test_nwb_time_that_was_not_observed_is_missing() -> None:
    trains = np.sort(np.random.default_rng(0).uniform(0.2, 3, (2, 200)))
    starts = np.array([2.1, 0.3, 2.35])  # out of order, and two overlap
    with h5py.File("a.nwb", "w") as file:
        file.create_group("units").update(spike_times=trains.ravel(), spike_times_index=[200, 400])
        file["units"].update(obs_intervals=[[1.05, 3.5], [0, 1.05], [0.45, 2.3]], obs_intervals_index=[2, 3])
        file.create_group("intervals/invalid_times").update(start_time=[1.52], stop_time=[1.7])
        trials = file.create_group("intervals/trials")
        trials.update(
            start_time=starts, stop_time=starts + 0.53, id=[7, 8, 9], side=["left", "right", "left"]
        )
    edges = np.arange(36) / 10
    expected = np.array([np.histogram(train, edges)[0] for train in trains], float)
    expected[1, :5] = expected[1, 23:] = expected[:, 15:17] = np.nan
    got = bound(RASTER, "a.nwb", "--bin", 0.1)
    assert_array_equal(got["Y"], expected)
    assert_allclose(got["time"], edges[1:] - 0.05)

    counts = [[np.histogram(train, start + edges[:6])[0] for start in starts] for train in trains]
    expected = np.reshape(counts, (2, 15)).astype(float)
    expected[1, 2:7] = expected[1, 10:] = np.nan
    for factor, names in ("trial", ["7", "8", "9"]), ("side", ["left", "right", "left"]):
        got = bound(RASTER + f"dim G\ndata {factor}[Bin]: G\n", "a.nwb", "--bin", 0.1)
        assert_array_equal(got["Y"], expected)
        assert_allclose(got["time"], np.tile(edges[:5] + 0.05, 3))
        assert labels(got, factor) == list(np.repeat(names, 5))
    assert "no whole bin" in error_of("check", write_model(RASTER), "a.nwb", "--bin", 4)
