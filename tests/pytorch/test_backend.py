"""torch.compile(model, backend="plait") against eager."""

import numpy as np
import pytest

import plait
from plait import te

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
nn, functional = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def compiled(model, **options):
    return torch.compile(model, backend="plait", fullgraph=True, **options)


def assert_matches(ours, model, *inputs):
    torch.testing.assert_close(ours(*inputs), model(*inputs), rtol=1e-4, atol=1e-4)


def network():
    layers = nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(128, 5)).eval()


@pytest.mark.parametrize("freeze", [False, True])
def test_changed_weights_and_new_sizes(freeze):
    model = network()
    ours = compiled(model, options={"freeze": freeze})
    for batch in (2, 2, 5, 7):
        assert_matches(ours, model, torch.randn(batch, 3, 8, 8))
        model[0].weight.mul_(1.5)
        model[1].running_mean.add_(0.1)
    model[5].weight = nn.Parameter(torch.randn(5, 128))
    assert_matches(ours, model, torch.randn(7, 3, 8, 8))


def test_a_transformer_layer_at_several_lengths():
    model = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    ours = compiled(model)
    for length in (5, 9, 11):
        assert_matches(ours, model, torch.randn(2, length, 16))


def test_a_reshape_that_torch_mlir_misreads_is_compiled_for_each_size(caplog):
    model = nn.Linear(6, 5)
    ours = compiled(model, dynamic=True)
    for height in (3, 7):
        assert_matches(ours, model, torch.randn(2, height, 4, 6))
    assert caplog.text.count("for each size") == 1


def test_a_bad_index_does_not_end_the_use_of_one_kernel_for_all_sizes(caplog):
    model = nn.Embedding(5, 3)
    ours = compiled(model, dynamic=True)
    with pytest.raises(plait.CallError):
        ours(torch.tensor([1, 9]))
    assert_matches(ours, model, torch.tensor([1, 2, 4]))
    assert "for each size" not in caplog.text


FUNCTIONS = {
    "scan": lambda x: x.cumsum(1),
    "sort": lambda x: tuple(x.sort(dim=1)),
    "topk": lambda x: tuple(x.topk(2)),
    "scatter": lambda x: x.scatter_add(1, x.argmax(1, keepdim=True), x),
    "attention": lambda x: functional.scaled_dot_product_attention(*[x[None, None]] * 3),
    "causal": lambda x: functional.scaled_dot_product_attention(
        *[x[None, None]] * 3, is_causal=True
    ),
    "views": lambda x: (x, x.t(), (x + 1).t(), x.shape[0]),
    "bytes": lambda x: (
        (y := (x * 20 + 128).byte()).float(),
        y > 130,
        y <= y[0],
        y * 3 - 1,
        y + x,
        y * 0.5,
    ),
    "types": lambda x: (x > 0, x.long(), x.double().sum(), x.bfloat16() * 2, x.half()),
}

TAPS = torch.arange(6.0).view(1, 1, 2, 3)

# What torch-mlir gets wrong or crashes on, if it is left to itself.
FUNCTIONS |= {
    "long rolls": lambda x: (x.roll((-9, 7), (0, 1)), x.roll(31), x.roll(2, 1)),
    "padded, then spread": lambda x: functional.conv_transpose2d(
        functional.pad(x[None, None], (1, 2, 1, -1)), TAPS, stride=2
    ),
    "scatter along the last": lambda x: x.scatter(-1, x.topk(2).indices, x[:, :2]),
    "reciprocal of zero": lambda x: (1 / x.relu(), x.long().reciprocal()),
    "pool with no batch": lambda x: functional.max_pool2d(x[None], 2),
    "scalar softmax": lambda x: x.sum().softmax(0),
    "large running logsumexp": lambda x: (x * 100).logcumsumexp(1),
    "weighted bags": lambda x: functional.embedding_bag(
        x.argmax(0), x, torch.tensor([0, 2]), mode="sum", per_sample_weights=x[0], padding_idx=1
    ),
    "masked puts": lambda x: (
        x.index_put([x[:, 0] > 0], x[1], accumulate=True),
        x.index_put([x > 0], x[0, 0]),
    ),
    "put from the end": lambda x: x.index_put([torch.tensor([-1, 1])], x[:2]),
    "spaced integers": lambda x: (
        x[0, 0].long() + torch.linspace(4, -3, 50, dtype=torch.long),
        x.long() + torch.linspace(0.5, 7.7, 6, dtype=torch.long),
    ),
    "scattered mean of integers": lambda x: [
        (x * 9).long().scatter_reduce(-1, (x > 0).long(), -(x * 7).int().long(), "mean", **own)
        for own in ({}, {"include_self": False})
    ],
    "powers of integers": lambda x: [(x * 3).long() ** n for n in (0, 2, 41, 2.0)],
    "spread by channel": lambda x: functional.conv_transpose2d(
        x.view(1, 2, 3, 4), x.view(2, 2, 2, 3), x[:, 0], (2, 3), (2, 0), 1, 2, (1, 2)
    ),
    "copied views": lambda x: (
        torch.view_copy(x, (2, 12)),
        torch.permute_copy(x, (1, 0)),
        x.narrow_copy(1, 1, 2),
        *torch.unbind_copy(x),
    ),
    "all of two axes": lambda x: (x.view(2, 2, 6) > -1).all((0, 1)),
    "empty": lambda x: (
        x[:0].repeat(2, 3) + 1,
        x[:, :0].unflatten(0, (2, 2)) @ x[:0] + 1,
        x[:0].mean(0).isnan(),
        torch.cat([x[:0], x]),
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    assert_matches(compiled(FUNCTIONS[name]), FUNCTIONS[name], torch.randn(4, 6))


def test_strided_inputs_and_updates_in_place():
    def step(x, y):
        return x.add_(y).relu()

    for view in (lambda t: t.t(), lambda t: t[:, ::2], lambda t: t):
        x, y = torch.randn(6, 6), view(torch.randn(6, 6))
        mine = x.clone()
        torch.testing.assert_close(compiled(step)(view(mine), y), step(view(x), y))
        torch.testing.assert_close(mine, x)


def test_a_call_with_gradients_enabled_works_until_they_are_asked_for():
    model, x = network(), torch.randn(2, 3, 8, 8)
    with torch.enable_grad():
        y = compiled(model)(x)
        torch.testing.assert_close(y, model(x))
        with pytest.raises(plait.PlaitError, match="computes no gradients"):
            y.sum().backward()


def test_an_op_that_cannot_be_compiled_is_named():
    with pytest.raises(plait.PlaitError, match=r"cannot compile aten\.\w*linalg_cholesky"):
        compiled(lambda x: torch.linalg.cholesky(x @ x.t()) + 1)(torch.eye(3))


def test_what_torch_mlir_gets_wrong_on_uint8_is_refused():
    with pytest.raises(plait.PlaitError, match=r"cannot compile aten\.max.*uint8"):
        compiled(lambda x: x.max())(torch.arange(200).byte())


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda x: x.cfloat(), "no complex numbers"),
        (lambda x: x.index_put([x[:, 0] < 99], x), "values under a mask"),
        (lambda x: x.sum().nonzero(), "scalar's nonzero"),
    ],
)
def test_what_torch_mlir_would_fail_on_is_refused(function, reason):
    with pytest.raises(plait.PlaitError, match=reason):
        compiled(function)(torch.randn(4, 6))


def test_an_unknown_option_names_the_nearest():
    with pytest.raises(Exception, match="did you mean 'numerics'"):
        compiled(network(), options={"numeric": "relaxed"})(torch.randn(2, 3, 8, 8))


def test_a_target_that_is_no_string_is_refused():
    with pytest.raises(Exception, match="'target' is a string, and not 5"):
        compiled(network(), options={"target": 5})(torch.randn(2, 3, 8, 8))


def test_a_kernel_writes_into_a_tensor_with_no_copy():
    x = te.placeholder((5,), name="x")
    kernel, out = (
        plait.compile(te.module([x], [te.compute((5,), lambda i: x[i] + 1)])),
        torch.zeros(5),
    )
    kernel(torch.ones(5), out=out)
    assert np.array_equal(out, [2] * 5)
