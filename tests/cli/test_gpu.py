"""--device gpu against the processor: on the card of tests/gpu/emulator.c, or with TACIT_TEST_GPU=1 on a real
one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import harness
import numpy as np
import pytest
from harness import MODELS, error_of, fit, predict, run, run_json, write_arrays, write_model
from rule_examples import EXAMPLES

REAL = "TACIT_TEST_GPU" in os.environ
ALWAYS = "--device=gpu-always"
SMALL_NET = {"Z": 4, "C": 4, "widths": [8], "kernels": [32, 3], "dilations": [1, 4], "channels": 16}


@contextmanager
def card() -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        if not REAL:
            patch.setattr(harness, "PROGRAM", harness.PROGRAM.parent / "tests/gpu/tacit")
        yield


def write_spikes(events: int, start: float = 0) -> Path:
    random = np.random.default_rng(0)
    unit = (np.arange(events) // 20 + random.integers(0, 2, events)) % 5
    mark = random.normal(size=(5, 3))[unit] + 0.2 * random.normal(size=(events, 3))
    return write_arrays(time=start + np.cumsum(random.exponential(1, events)), mark=mark)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_rule_reaches_the_same_fit(name: str) -> None:
    example = EXAMPLES[name]
    source, data = write_model(example.model), write_arrays(**example.data(example.rows))
    with card():
        found = fit(source, data, ALWAYS, "--restarts=1")
    assert found.objective == pytest.approx(fit(source, data, "--restarts=1").objective, rel=1e-4, abs=1e-3)


def test_a_net_trains_alike_and_predicts_on_the_other_device() -> None:
    data, flags = write_spikes(600), ["--steps=20", "--negatives=4", "--batch=2"]
    later = write_spikes(300, start=1000)
    expected = fit("c3po", data, *flags, **SMALL_NET)
    with card():
        found = fit("c3po", data, ALWAYS, *flags, **SMALL_NET)
        on_card = predict(expected, later, ALWAYS)
        assert "bit for bit." in run("verify", found.path).stdout
    assert found.info["options"]["device"] == "gpu-always"
    np.testing.assert_allclose(found["context"], expected["context"], atol=1e-3)
    np.testing.assert_allclose(on_card["context"], predict(expected, later)["context"], atol=1e-5)
    np.testing.assert_allclose(predict(found, later)["context"], on_card["context"], atol=1e-3)


def test_explain_says_what_runs_where_without_a_card(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    data = write_spikes(20_000)

    def place(model: str, *flags: object) -> str:
        return str(run_json("explain", MODELS / f"{model}.tacit", *flags, "--device=gpu")["device"])

    assert place("c3po", data).startswith("on the GPU") and "cuFFT" in place("c3po", data)
    assert "on the CPU" in place("c3po_likelihood", data)
    assert place("hierarchical_gp") == "on the CPU"
    code = run("explain", MODELS / "gaussian_mixture.tacit", ALWAYS, "--emit=asm").stdout
    assert ".visible .entry kernel0(" in code and "ld.global.nc" in code


def test_no_card_is_a_clear_error(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    call = "fit", MODELS / "c3po.tacit", write_spikes(100), "-o", "out"
    assert "needs an NVIDIA card" in error_of(*call, "--device=gpu", status=2)
    assert "cpu, gpu or gpu-always" in error_of(*call, "--device=tpu", status=2)
    assert not Path("out").exists()


@pytest.mark.skipif(REAL, reason="only the emulated card can be made small")
def test_a_plan_too_large_for_the_card_is_refused(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TACIT_TEST_GPU_BYTES", "1e7")
    with card():
        message = error_of("fit", MODELS / "c3po.tacit", write_spikes(20_000), "--device=gpu", "-o", "out")
    assert "GB of the GPU's memory, and the emulated card has 0.01 GB free" in message
    assert not Path("out").exists()
