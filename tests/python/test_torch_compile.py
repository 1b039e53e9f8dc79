"""torch.compile(backend="loopwright"), beside PyTorch's own results."""

import copy

import pytest

import loopwright as lw

torch = pytest.importorskip("torch")
nn, fn = torch.nn, torch.nn.functional
pytestmark = pytest.mark.usefixtures("fresh_torch")


def compiled(function, **options):
    return torch.compile(function, backend="loopwright", fullgraph=True, **options)


def agree(ours, theirs, tolerance=1e-5):
    torch.testing.assert_close(ours, theirs, rtol=tolerance * 10, atol=tolerance, equal_nan=True)


def check(function, *inputs, **options):
    agree(compiled(function, **options)(*inputs), function(*inputs))


@pytest.fixture
def compilations(monkeypatch):
    from loopwright._models import torch_backend

    seen = []
    own = torch_backend.compile_model
    monkeypatch.setattr(
        torch_backend, "compile_model", lambda *given: seen.append(1) or own(*given)
    )
    monkeypatch.setattr(torch_backend, "recall", lambda key: None)
    return seen


@pytest.mark.parametrize(("shape", "padding"), [((1, 48, 13, 16), 1), ((3, 64, 9, 10), (0, 2))])
def test_a_convolution_with_fewer_products_keeps_a_nan_to_its_window(shape, padding):
    layer = nn.Conv2d(shape[1], 50, 3, padding=padding)
    x = torch.randn(shape)
    x[0, 3, 4, 5], x[0, 0, 0, 0] = float("nan"), 1e4
    assert "(4, 4, " in lw.from_torch(layer, x).to_text()
    agree(compiled(layer)(x), layer(x), 1e-4)


SPECIAL = [
    0.0,
    -0.0,
    1e-7,
    -0.3,
    0.5,
    1.5,
    2.5,
    -4.0,
    30.0,
    float("inf"),
    -float("inf"),
    float("nan"),
]


def test_elementwise_operators_keep_their_corners():
    def all_of(x, y):
        unary = torch.relu, torch.sigmoid, torch.tanh, torch.expm1, torch.round, fn.silu, fn.elu
        unary += fn.relu6, fn.hardswish, fn.leaky_relu, fn.softplus, torch.sign, torch.isfinite
        binary = torch.maximum, torch.minimum, torch.fmax, torch.remainder, torch.fmod, torch.le
        return [
            *(one(x) for one in unary),
            *(one(x[:, None], y) for one in binary),
            x[:, None] // y,
            x**0.5,
            x**3,
            x.clamp(-1, 2),
            x.bool(),
        ]

    check(all_of, torch.tensor(SPECIAL), torch.tensor(SPECIAL))


def test_integers_and_promotion():
    def all_of(a, b, flag):
        truncated = torch.div(a, b, rounding_mode="trunc")
        narrow = a.to(torch.uint8) + 250
        return (
            a // b,
            a % b,
            a / b,
            truncated,
            narrow,
            a * 0.5,
            flag + flag,
            ~flag & (a > 0.5),
            a**2,
        )

    a = torch.arange(-6, 6)
    check(all_of, a, torch.tensor([5, -5] * 6, dtype=torch.int32), a % 3 == 0)


def test_views_of_computed_tensors():
    def all_of(x):
        y = (x + 1).permute(2, 0, 1)
        low, high = y.reshape(5, 8, 3).split([3, 5], 1)
        z = x.clone()
        z[:, 1::2, -1] = 7
        return (
            torch.cat([high, low], 1).flip(0, 2) * 2,
            y.flatten()[7:50:3].repeat(2, 2),
            fn.pad(y, (2, -1, 0, 1), value=3.0),
            fn.pad(y, (3, 1), mode="reflect"),
            fn.pad(y, (1, 2), mode="replicate"),
            torch.stack([y[0], y[-1]]).roll(1, 2).tril(1),
            fn.pixel_shuffle(x[None], 2),
            z,
        )

    check(all_of, torch.randn(4, 6, 5))


def test_reductions_and_norms():
    def all_of(x, w):
        return (
            x.sum((0, 2)),
            x.mean(-1, keepdim=True),
            x.amax(1),
            *x.min(2),
            x.argmax(),
            x.var(1),
            x.cumsum(1),
            x.logsumexp(0),
            (x > 0).any(1),
            (x > -2).all(2),
            x.log_softmax(1),
            fn.layer_norm(x, [7], w, w),
            fn.rms_norm(x, [7], w),
            fn.group_norm(x, 2),
            fn.normalize(x, dim=2),
        )

    x = torch.randn(3, 6, 7)
    run = compiled(all_of)
    for x[1, 2, 3] in 0.5, float("nan"):
        agree(run(x, x[0, 0]), all_of(x, x[0, 0]))


def test_indices_from_data():
    def all_of(x, rows):
        spread = rows[:, None].expand(4, 5) % 6
        return (
            x.t()[:, rows],
            x[rows, rows % 5],
            x.gather(0, spread),
            x.index_put((rows,), x[:4], accumulate=True),
            x.scatter_add(0, spread, x),
        )

    x, run = torch.randn(6, 5), compiled(all_of)
    agree(run(x, torch.tensor([5, -1, 0, 2])), all_of(x, torch.tensor([5, -1, 0, 2])))
    # The row is in the storage, and not in the view.
    with pytest.raises(lw.Error, match="bounds"):
        compiled(lambda x, rows: x[:3][rows])(x, torch.tensor([4]))


def test_windows():
    layers = nn.ModuleList(
        [
            nn.Conv2d(8, 12, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=4),
            nn.Conv2d(8, 16, 3, padding=1, groups=8, bias=False),
            nn.ConvTranspose2d(8, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
            nn.MaxPool2d(3, 2, 1, ceil_mode=True),
            nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
            nn.AdaptiveAvgPool2d((4, 3)),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            nn.Upsample(size=(13, 5)),
        ]
    )
    x = torch.randn(2, 8, 10, 9)
    x[1, 3, 4, 4] = float("nan")
    check(lambda x: [layer(x) for layer in layers[3:]], x)
    check(
        lambda x: [layer(x) for layer in layers[:3]],
        x.nan_to_num().to(memory_format=torch.channels_last),
    )


def test_a_pool_of_channels_last_keeps_to_one_kernel():
    x = torch.randn(2, 5, 4, 8).permute(0, 3, 1, 2)
    check(lambda x: fn.adaptive_avg_pool2d(x + 1, 1).flatten(1) * 2, x)
    with pytest.warns(UserWarning, match="strides that move"):
        check(lambda x: (x + 1).as_strided((3, 3), (1, 2)) * 2, x)


def test_attention_with_a_query_that_sees_nothing():
    def all_of(q, k, mask):
        attend = fn.scaled_dot_product_attention
        return attend(q, k, k, mask, enable_gqa=True), attend(
            q, k, k, is_causal=True, enable_gqa=True
        )

    mask = torch.rand(2, 1, 9, 21) > 0.5
    mask[1, 0, 3] = False
    check(all_of, torch.randn(2, 4, 9, 16), torch.randn(2, 2, 21, 16), mask)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_other_floats(dtype):
    model = nn.Sequential(nn.Linear(24, 40), nn.GELU(), nn.LayerNorm(40)).to(dtype)
    x = torch.randn(5, 24, dtype=dtype)
    agree(compiled(model)(x), model(x), 1e-12 if dtype == torch.float64 else 0.02)


def test_symbolic_lengths_compile_once(compilations):
    model = nn.Sequential(nn.Linear(16, 32), nn.Softmax(1), nn.Linear(32, 8))
    run = compiled(model, dynamic=True)
    for shape in (2, 5, 16), (3, 70, 16), (7, 2, 16):
        agree(run(x := torch.randn(shape)), model(x))
    assert len(compilations) == 1


def test_what_we_lack_runs_in_pytorch_with_one_warning():
    def partly(x):
        values, places = (x * 2).sort(1)
        pooled, where = fn.max_pool2d(values[None].exp(), 2, return_indices=True)
        return pooled + 1, where, places.t(), torch.lgamma(values).sum()

    with pytest.warns(UserWarning, match="loopwright") as seen:
        check(partly, torch.randn(6, 8))
    (message,) = [str(one.message) for one in seen if "loopwright" in str(one.message)]
    assert all(name in message for name in ("aten.sort", "aten.lgamma", "max_pool2d_with_indices"))


def test_gradients_are_right():
    model = nn.Linear(4, 3)
    twin, x = copy.deepcopy(model), torch.randn(5, 4)
    with torch.enable_grad(), pytest.warns(UserWarning, match="gradients"):
        compiled(model)(x).square().sum().backward()
        twin(x).square().sum().backward()
    agree(model.weight.grad, twin.weight.grad)


def test_mutations_and_aliases_are_kept():
    def step(x, count):
        count += 1
        y = x * count
        return y, y[1:].t(), x[0]

    x, count = torch.randn(3, 4), torch.ones(())
    y, view, row = compiled(step)(x, count)
    assert count == 2
    y.zero_(), x.fill_(5)
    assert not view.any() and (row == 5).all()


def dense_layers():
    return nn.Sequential(nn.Linear(64, 96), nn.BatchNorm1d(96), nn.ReLU(), nn.Linear(96, 64)).eval()


def test_changed_weights_are_seen(tmp_path, compilations):
    model, x = dense_layers(), torch.randn(40, 64)
    run = compiled(model)
    shared = []

    def through_numpy():
        shared.append(model[3].weight.detach().numpy())
        run(x)
        shared[0][5, 5] = 9

    def mapped():
        torch.save(dense_layers().state_dict(), tmp_path / "weights.pt")
        model.load_state_dict(torch.load(tmp_path / "weights.pt", mmap=True), assign=True)

    changes = [
        lambda: None,
        lambda: model[0].weight.mul_(2),
        lambda: model[0].weight.data[3, 3].add_(5),
        lambda: model[1].running_var.data.add_(1),
        lambda: setattr(model[0].weight, "data", torch.randn(96, 64)),
        lambda: model.load_state_dict(dense_layers().state_dict()),
        through_numpy,
        mapped,
        lambda: model[3].weight.data[0].zero_(),
    ]
    for change in changes:
        change()
        agree(run(x), model(x), 1e-4)
    other = dense_layers()
    agree(compiled(other)(x), other(x), 1e-4)
    assert len(compilations) == 1


@pytest.mark.parametrize("share", [torch.from_dlpack, torch.Tensor.numpy])
def test_a_weight_that_others_share_is_read_in_every_call(share):
    model, x = nn.Linear(16, 32), torch.randn(20, 16)
    state = model.state_dict()
    other, run = share(state["weight"]), compiled(model)
    for _ in range(3):
        other *= -1
        agree(run(x), model(x))


def test_what_pytorch_rounds_in_its_own_way():
    check(lambda x: x.cumsum(0)[-1], torch.rand(1_000_000) + 100)
    check(lambda x: x == 0.1, torch.tensor([0.1, 0.2]).half())


def test_a_graph_may_enable_gradients():
    def enable(x):
        torch.set_grad_enabled(True)
        return x + 1

    for _ in range(2):
        torch._dynamo.reset()
        with torch.no_grad():
            compiled(enable)(torch.ones(3))
            assert torch.is_grad_enabled()


def test_weights_are_prepared_once_for_each_change(monkeypatch):
    from loopwright._models.compiled import Compiled

    seen = []
    own = Compiled.prepared
    monkeypatch.setattr(Compiled, "prepared", lambda *given: seen.append(1) or own(*given))
    model, inputs = dense_layers(), [torch.randn(40, 64), torch.randn(50, 64)]
    model[0].weight.detach().numpy()  # As an export does. The array is gone.
    _held = model[3].state_dict(), model[3].weight.detach()[2:], model[1].running_var.numpy()
    run = compiled(model, dynamic=False)
    for expected in 2, 4:
        for x in inputs * 3:
            agree(run(x), model(x), 1e-4)
        assert len(seen) == expected
        model[0].weight.data.neg_()


def test_a_cached_graph_is_not_traced_again_and_keeps_its_guards(monkeypatch):
    from loopwright._models import torch_backend

    def head(x):
        return x[:5].exp().sum(0)

    check(head, torch.randn(9, 3), dynamic=True)
    torch._dynamo.reset()
    with monkeypatch.context() as patch:
        patch.setattr(torch_backend, "aot_autograd", None)
        run = compiled(head, dynamic=True)
        agree(run(x := torch.randn(9, 3)), head(x))
    agree(run(x := torch.randn(4, 3)), head(x))


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="no option 'thread'"):
        compiled(torch.exp, options={"thread": 1})(torch.ones(2))
