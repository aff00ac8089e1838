"""Target names resolve to descriptions, or to an error that says what would work."""

import os
from dataclasses import replace

import pytest

from plait.support.errors import TargetError
from plait.targets import require_runnable, resolve


@pytest.mark.parametrize(
    ("name", "lanes", "registers", "fma", "masks"),
    [
        ("x86_64-linux-gnu:x86-64-v2", 4, 16, False, False),
        ("x86_64-linux-gnu:haswell", 8, 16, True, False),
        ("x86_64-unknown-linux-gnu:icelake-server", 16, 32, True, True),
        ("arm64-apple-darwin:apple-m1", 4, 32, True, False),
    ],
)
def test_the_table(name, lanes, registers, fma, masks):
    target = resolve(f"cpu:{name}")
    assert (target.vector_registers, target.has_fma, target.has_masks) == (registers, fma, masks)
    wanted = [lanes, 2 * lanes, lanes // 2, 4 * lanes, lanes]
    assert [target.lanes(e) for e in ("f32", "bf16", "index", "i1", "i24")] == wanted


def test_the_host_can_run_its_own_code():
    host = resolve("cpu")
    require_runnable(host)
    assert 0 < host.l1_bytes < host.l2_bytes
    assert 1 <= host.cores <= os.cpu_count()


def test_a_missing_feature_is_named():
    host = resolve("cpu")
    with pytest.raises(TargetError, match="lacks imaginary"):
        require_runnable(replace(host, features=host.features | {"imaginary"}))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cuda:sm_20", "sm_75"),
        ("gpu", "cpu:<triple>:<cpu>"),
        ("cpu:haswell", "cpu:<triple>:<cpu>"),
        ("cpu:riscv64-linux-gnu:generic", "x86_64 and aarch64"),
        ("cpu:x86_64-linux-gnu:haswel", "did you mean 'haswell'"),
        (None, "unknown target None"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(TargetError, match=message):
        resolve(name)
