"""Every test runs in an empty folder of its own, and all share one cache of compiled code."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "pages")


@pytest.fixture(scope="session", autouse=True)
def shared_environment(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # tests/run-cli sets this for numpy, which has read it by now. The program keeps all its threads.
        patch.delenv("OMP_NUM_THREADS", raising=False)
        yield


@pytest.fixture(autouse=True)
def working_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
