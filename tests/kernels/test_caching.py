"""A damaged cache is compiled again. A small function stands in for the kernels."""

import errno

import numba
import numba.core.event
import pytest

from stream_assess._kernels.jit import compile_entry

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

DAMAGE = {
    "emptied": lambda data: b"",
    "halved": lambda data: data[: len(data) // 2],
    "a byte short": lambda data: data[:-1],
    "zeroed": lambda data: bytes(len(data)),
    "text": lambda data: b"not a cache\n" * 99,
    "a hole": lambda data: data[:200] + bytes(64) + data[264:],  # the data still unpickles
}


@pytest.fixture(autouse=True)
def cache_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def doubled(number):
    return 2 * number


def compiles(kind=numba.int64, number=21):
    """Whether it had to be compiled. Either way it must work."""
    with numba.core.event.install_recorder("numba:compile") as compilations:
        assert compile_entry(doubled, kind)(number) == 2 * number
    return bool(compilations.buffer)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(tmp_path, suffix, damage):
    assert compiles()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert compiles()
    assert not compiles()


def test_one_file_cannot_pass_for_another(tmp_path):
    assert compiles()
    assert compiles(numba.float64)
    of_integers, of_reals = sorted(tmp_path.rglob("*.nbc"))
    of_reals.write_bytes(of_integers.read_bytes())
    assert compiles(numba.float64, 0.25)
    assert not compiles()


def test_a_full_disk_only_leaves_it_uncached(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.replace", full)
        assert compiles()
    assert compiles()
