import os
import subprocess
import sys
from types import ModuleType

import pytest

from splaydb.engine.fingerprints import fingerprint

SOURCE = """
import numpy as np
from splaydb.engine.jit import kernel, part, summing_part
from splaydb import other
TABLE, UNUSED = np.array([1.0, 2.0]), 5
@part
def inner(x): return x * TABLE[0] + 3
def unrelated(): return 7
@kernel
def outer(x): return inner(x) + other.SIZE
"""


def fingerprint_of(source, monkeypatch, size=8):
    other = ModuleType("splaydb.other")
    other.SIZE = size
    monkeypatch.setitem(sys.modules, other.__name__, other)
    exec(source, names := {"__name__": "example"})
    return fingerprint(names["outer"])


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("2.0", "2.5", True),
        ("+ 3", "+ 4", True),
        ("x * T", "x / T", True),
        ("@part", "@summing_part", True),
        ("), 5", "), 6", False),
        ("return 7", "\n    return 8", False),
    ],
)
def test_a_kernel_is_stale_only_if_what_it_includes_changes(old, new, matters, monkeypatch):
    before, after = (fingerprint_of(s, monkeypatch) for s in (SOURCE, SOURCE.replace(old, new)))
    assert (before != after) == matters


def test_a_constant_of_another_module_counts(monkeypatch):
    assert fingerprint_of(SOURCE, monkeypatch, 8) != fingerprint_of(SOURCE, monkeypatch, 9)


def test_no_address_gets_into_a_fingerprint(monkeypatch):
    # An attribute's name can match any global's, and the result must still suit the next process.
    source = SOURCE + "class SIZE: name = property()"
    kept = []
    for _ in range(2):
        monkeypatch.setitem(sys.modules, "splaydb.other", ModuleType("splaydb.other"))
        exec(source, names := {"__name__": "example"})
        kept.append(names)
    assert fingerprint(kept[0]["outer"]) == fingerprint(kept[1]["outer"])


KERNEL_OF_A_RECORD = """
from typing import NamedTuple
from splaydb.engine.jit import kernel
class Old(NamedTuple):
    size: int
@kernel
def doubled(record): return 2 * record.size
print(doubled(Old(21)))
"""


def test_a_cached_kernel_whose_record_was_renamed_compiles_again(tmp_path):
    def printed_by(source):
        (tmp_path / "example.py").write_text(source)
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        command = [sys.executable, "-B", "-c", "import example"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert printed_by(KERNEL_OF_A_RECORD) == "42\n"
    assert list((tmp_path / "kernels").rglob("example.doubled*.nbi"))
    assert printed_by(KERNEL_OF_A_RECORD.replace("Old", "New")) == "42\n"
