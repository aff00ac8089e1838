"""What only a real card can show. These run with PLAIT_GPU=cuda, and need PyTorch for CUDA."""

import card
import numpy as np
import pytest
from gpu.halves import exported

import plait
from plait import te

pytestmark = pytest.mark.skipif(not card.IS_WANTED, reason="needs a card, and PLAIT_GPU=cuda")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def doubling(*shape):
    x = te.placeholder(shape, name="x")
    return plait.compile(te.module([x], [te.compute(shape, lambda *i: 2 * x[i])]), target="cuda")


def test_every_quotient_of_f16_values_is_rounded_correctly(torch):
    x, y = te.placeholder((2**16,), "f16", "x"), te.placeholder((2**12,), "f16", "y")
    quotients = te.compute((2**12, 2**16), lambda j, i: x[i] / y[j])
    kernel = plait.compile(te.module([x, y], [quotients]), target="cuda")
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16, device="cuda").view(torch.float16)
    for divisors in every.split(2**12):
        found = torch.from_dlpack(kernel(every, divisors))
        exact = (every.float() / divisors.float()[:, None]).half()
        same = found.view(torch.int16) == exact.view(torch.int16)
        assert (same | (found.isnan() & exact.isnan())).all()


def test_calls_keep_their_place_in_a_stream(torch):
    kernel, x = doubling(2**24), torch.ones(2**24, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(20):
            x = torch.from_dlpack(kernel(x)) + 1
        assert (x == 2**21 - 1).all()


def test_any_layout_of_a_tensor_goes_in_and_out(torch):
    kernel, whole = doubling(30, 50), torch.randn(64, 64, device="cuda")
    for x in (whole[1:31, 3:53], whole.t()[:30, :50], whole.ravel()[1:1501].view(30, 50)):
        out = torch.empty(50, 30, device="cuda").t()
        assert torch.equal(kernel(x, out=out), 2 * x)


def test_cupy_arrays_go_in_and_out():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(1000, dtype=np.float32)
        assert (cupy.from_dlpack(doubling(1000)(x)) == 2 * x).all()


def test_too_little_memory_is_an_error_that_leaves_the_card_usable(torch):
    x = te.placeholder((2**20,), name="x")
    outer = te.compute((2**20, 2**20), lambda i, j: x[i] * x[j])
    with pytest.raises(plait.CallError, match="out of memory"):
        plait.compile(te.module([x], [outer]), target="cuda")(torch.ones(2**20, device="cuda"))
    assert doubling(3)(np.ones(3, np.float32)).tolist() == [2, 2, 2]


@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda"])
@pytest.mark.parametrize("sizes", [(2048, 4096, 1024), (1000, 1208, 2056), (777, 1001, 333)])
def test_a_product_that_fills_the_card_is_exact_on_small_integers(torch, sizes, target):
    m, n, k = sizes
    kernel = plait.compile(exported("matmul", m=m, n=n, k=k), target=target, numerics="relaxed")
    for _ in range(20):
        a, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in ((m, k), (k, n)))
        assert torch.equal(torch.from_dlpack(kernel(a, b)), (a.float() @ b.float()).half())
