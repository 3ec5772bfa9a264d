import io
from types import SimpleNamespace

import numpy as np
import pytest

from tapelaws.engine import Parameter
from tapelaws.engine.optim import AdamW
from tapelaws.model.refusals import (
    DtypeMismatch,
    IndexOutOfRange,
    InvalidArgument,
    StateMismatch,
    Unsupported,
)
from tapelaws.pytorch import convert

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

from convert.following import assert_close, assert_follows_pytorch  # noqa: E402
from tapelaws.bench.torch_modules import built  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Around(nn.Module):
    """`forward(self, *inputs)` on a weight of 5 x 4, and on any parts and buffers."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.weight, self.function = nn.Parameter(torch.randn(5, 4).double()), forward
        for name, part in parts.items():
            (self.register_buffer if torch.is_tensor(part) else self.add_module)(name, part)

    def forward(self, *inputs, **named):
        return self.function(self, *inputs, **named)


def floats(*shape):
    return torch.randn(shape, dtype=torch.float64)


def test_a_llama_with_tied_weights_takes_new_tokens_and_shapes():
    calls = [torch.randint(16, (2, *shape)).unbind() for shape in ((2, 5), (2, 5), (3, 7), (2, 5))]
    calls[1][1][0, :3] = -100
    model = assert_follows_pytorch(built("llama", 2, 16, 4, 2, 16), *calls, tolerance=1e-5)
    assert "tokens.weight" in model.parameters
    assert "head.weight" not in model.parameters


def test_a_cnn_updates_its_statistics_and_uses_them_in_evaluation():
    module = built("cnn", 2, 3).double()
    calls = [(floats(n, 3, 8, 8), torch.randint(3, (n,))) for n in (4, 4, 3)]
    model = assert_follows_pytorch(module, *calls)
    assert module.body[0][1].num_batches_tracked == 0
    module.load_state_dict(model.state_dict())
    assert module.body[0][1].num_batches_tracked == 3
    assert_close(model.eval()(*calls[0]).value, module(*calls[0]), 1e-11)
    assert model.state_dict()["body.0.1.num_batches_tracked"] == 3


def test_an_encoder_takes_masks_that_change():
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True).double()
    padding = [torch.arange(5) >= torch.tensor(lengths)[:, None] for lengths in ((5, 2), (3, 4), (5, 5))]
    assert_follows_pytorch(layer, *[(floats(2, 5, 8), None, mask) for mask in padding])


def writing_into_zeros(m, ids):
    out = torch.zeros(6, 4, dtype=torch.float64)
    out[0] = ids[0]
    out[1:] = m.weight[ids]
    return out


def adding_up_in_place(m, ids):
    total = torch.zeros((), dtype=torch.float64)
    for row in m.weight[ids]:
        total += row.sum()
    return total


def changing_a_literal(m, ids):
    shift = torch.tensor([1, 0, 0, 0, 0])
    shift += ids
    view = shift[1:]
    shift %= 5
    return m.weight[view]


def averaging(m, ids):
    m.average = 0.9 * m.average + 0.1 * m.weight[ids].detach()
    m.count += ids.sum()
    return m.weight * m.average * m.count


def assigning_to_data(m, ids):
    m.average.data = 0.9 * m.average + 0.1 * m.weight[ids].detach()
    m.count.data = m.count + 1
    return m.weight * m.average * m.count


ON_INDICES = {
    "embedding": lambda m, ids: F.embedding(ids, m.weight, padding_idx=0),
    "arithmetic on ids": lambda m, ids: m.weight[(ids.cumsum(0) - 1).clamp(min=0) % 5],
    "gather": lambda m, ids: m.weight.gather(1, ids[:, None] % 4),
    "a mask of any count": lambda m, ids: m.weight[ids > 1],
    "a mask as a factor": lambda m, ids: m.weight * (1.0 - (ids > 1).double())[:, None],
    "a decomposition": lambda m, ids: F.nll_loss(m.weight, ids % 4, reduction="sum", ignore_index=1),
    "smoothing": lambda m, ids: F.cross_entropy(m.weight, ids % 4, label_smoothing=0.1),
    "index_add": lambda m, ids: m.weight.new_ones(5, 4).index_add(0, ids, m.weight),
    "a branch": lambda m, ids: m.weight.exp() if (ids > 0).all() else m.weight.sin(),
    "item": lambda m, ids: m.weight[: ids.max()] * ids[0].item(),
    "tolist": lambda m, ids: m.weight * sum(ids.tolist()),
    "numpy": lambda m, ids: m.weight * int(ids.numpy().sum()),
    "a list of tensors": lambda m, ids: m.weight * torch.tensor([ids[0], ids[1], 1, 2]),
    "tensor_split": lambda m, ids: m.weight.tensor_split(ids[:1])[1],
    "nonzero": lambda m, ids: m.weight[ids.nonzero()[:, 0]],
    "one_hot": lambda m, ids: F.one_hot(ids, 5).double() @ m.weight,
    "in place on a view": lambda m, ids: (m.weight[ids] * 2).T.relu_().T.view(-1),
    "zeros that are written": writing_into_zeros,
    "a literal that is written": changing_a_literal,
    "a total that is written": adding_up_in_place,
    "buffers": averaging,
    "buffers, through .data": assigning_to_data,
}


@pytest.mark.parametrize("name", ON_INDICES)
def test_nothing_of_one_calls_integers_stays_in_the_next(name):
    module = Around(ON_INDICES[name], average=floats(5, 4), count=torch.tensor(0))
    calls = ([1, 2, 2, 4, 3], [3, 0, 1, 1, 0], [2, 3, 4, 4, 1], [1, 2, 2, 4, 3])
    assert_follows_pytorch(module, *[(torch.tensor(ids),) for ids in calls])


def test_a_module_is_traced_once_for_each_shape():
    shapes = []
    model = convert(Around(lambda m, ids: shapes.append(len(ids)) or m.weight[ids]), torch.tensor([0]))
    for ids in ([1], [2, 3], [4], [0, 1]):
        model(np.array(ids))
    assert shapes == [1, 2]


def test_settings_and_frozen_weights_are_read_from_the_module():
    module = nn.Sequential(nn.Linear(2, 2), nn.LeakyReLU(0.5))
    model, x = convert(module, torch.ones(9, 2)), torch.randn(9, 2)
    module[1].negative_slope = 3.0
    module[0].bias.requires_grad_(False)
    (y := model(x)).backward()
    assert_close(y.value, module(x), 1e-6)
    assert [p.grad is None for p in model.parameters.values()] == [False, True]


@pytest.mark.parametrize(
    "change",
    [
        lambda m: setattr(m, "factor", np.float64(2)),
        lambda m: m.table.mul_(2),
        lambda m: setattr(m, "pair", (1, 2)),
        lambda m: setattr(m, "activation", torch.sin),
        lambda m: m.config.by_name.update(scale=2),
    ],
)
def test_no_trace_outlives_a_setting(change):
    module = Around(
        lambda m: m.activation(m.weight) * m.factor * m.table * m.pair[1] * m.config.by_name["scale"]
    )
    vars(module).update(factor=np.float64(1), table=torch.ones(4), pair=(1, 1), activation=torch.tanh)
    module.config = SimpleNamespace(by_name={"scale": 1})
    model = convert(module)
    model()
    change(module)
    assert_close(model().value, module(), 1e-12)


def test_a_replaced_layer_or_a_new_hook_is_refused():
    model = convert(module := nn.Sequential(nn.Linear(4, 4)), x := torch.ones(4))
    module[0].weight.register_hook(torch.neg)
    with pytest.raises(Unsupported, match=r"hook on 0\.weight"):
        model(x)
    module[0] = nn.Linear(4, 7)
    with pytest.raises(InvalidArgument, match="convert it again"):
        model(x)


def test_a_transformer_in_evaluation_takes_its_usual_masks():
    module = nn.Transformer(8, 2, 1, 1, 8, batch_first=True).double().eval()
    masks = {
        "tgt_mask": module.generate_square_subsequent_mask(3, dtype=torch.float64),
        "src_key_padding_mask": (padding := torch.tensor([[False, False, True]])),
        "memory_key_padding_mask": padding,
    }
    model, x = convert(module), floats(1, 3, 8)
    with torch.inference_mode():
        ours = model(x, x, **masks)
    assert_close(ours.value, module(x, x, **masks), 1e-11)


def test_an_lstm_follows():
    module = Around(lambda m, x: m.lstm(x)[0], lstm=nn.LSTM(3, 2).double())
    assert_follows_pytorch(module, [floats(2, 1, 3)], [floats(2, 1, 3)])


def test_the_state_has_the_buffers_that_are_not_persistent():
    def with_a_table():
        module = Around(lambda m: m.table * 1)
        module.register_buffer("table", floats(3), persistent=False)
        return convert(module)

    first, second = with_a_table(), with_a_table()
    second.load_state_dict(first.state_dict())
    assert (first().value == second().value).all()


def test_a_count_that_float32_cannot_hold_is_refused():
    module = Around(lambda m, x: x * m.count.add_((x > 0).sum()), count=torch.tensor(2**24 - 2))
    model = convert(module)
    model(torch.ones(1))
    with pytest.raises(Unsupported, match="count has reached"):
        model(torch.ones(2))


def test_outputs_keep_their_structure_and_a_parameter_as_input_gets_a_gradient():
    module = Around(lambda m, x, *, ids: {"sum": (m.weight * x).sum(), "rest": (ids + 1, 7, object())})
    model, x = convert(module), Parameter(np.ones((5, 4)))
    output = model(x, ids=torch.tensor([1, 2]))
    output["sum"].backward()
    assert (x.grad == module.weight.detach().numpy()).all()
    assert (output["rest"][0].tolist(), *output["rest"][1:]) == ([2, 3], 7, None)
    with pytest.raises(InvalidArgument, match="has freed what this call"):
        output["sum"].backward()


def test_nothing_is_recorded_under_no_grad():
    model = convert(nn.Linear(2, 2), x := torch.ones(1, 2))
    with torch.no_grad():
        model(x).backward()
    assert model.parameters["weight"].grad is None


def test_tables_come_from_our_functions():
    model = convert(Around(lambda m: (torch.arange(4096) / 7).sin()))
    angles = (np.arange(4096, dtype=np.float32) / np.float32(7)).astype(np.float64)
    assert (model().value == np.sin(angles).astype(np.float32)).all()


def test_dropout_depends_on_the_seed_and_the_step_alone():
    module, x = nn.Sequential(nn.Dropout(0.25), nn.Dropout(0.5)), torch.ones(100, 100)
    model, state = convert(module, x, seed=3), torch.get_rng_state()
    first, second = model(x).value, model(x).value
    assert set(first.ravel()) == {0, np.float32(1) / np.float32(0.75) * 2}
    assert abs((first > 0).mean() - 0.375) < 0.02
    assert abs((first * second > 0).mean() - 0.375**2) < 0.02
    assert (model.eval()(x).value == 1).all()
    assert model.train().step == 2
    model.step = 1
    assert (model(x).value == second).all()
    assert (convert(module, seed=4)(x).value != first).any()
    assert (torch.get_rng_state() == state).all()


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (torch.rand_like, 0.5, 12**-0.5),
        (torch.randn_like, 0, 1),
        (lambda x: torch.empty_like(x).uniform_(1, 3), 2, 3**-0.5),
        (lambda x: torch.empty(x.shape).normal_(1, 2), 1, 2),
        (lambda x: torch.bernoulli(x * 0.2), 0.2, 0.4),
        (lambda x: torch.native_dropout(x, 0.5, True)[0], 1, 1),
    ],
)
def test_other_draws_have_their_distributions(draw, mean, deviation):
    values = convert(Around(lambda m, x: draw(x)))(torch.ones(40_000)).value
    np.testing.assert_allclose([values.mean(), values.std()], [mean, deviation], atol=0.03 * deviation)


def test_a_run_resumes_through_torch_save():
    def run(model, optimizer, steps):
        for _ in range(steps):
            model(x).sum().backward()
            optimizer.step()
            optimizer.zero_grad()

    module, x = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh()), torch.randn(6, 4)
    whole, resumed = convert(module, seed=5), convert(module)
    optimizer, later = AdamW(whole.parameters), AdamW(resumed.parameters)
    run(whole, optimizer, 2)
    torch.save(whole.state_dict(), file := io.BytesIO())
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    optimizer.save(file := io.BytesIO())
    later.load(io.BytesIO(file.getvalue()))
    run(whole, optimizer, 2)
    run(resumed, later, 2)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_a_state_that_does_not_fit_changes_nothing():
    model = convert(module := nn.Linear(2, 2))
    with pytest.raises(StateMismatch, match="bias"):
        model.load_state_dict({"weight": torch.zeros(2, 2), "bias": torch.zeros(3)})
    torch.testing.assert_close(model.state_dict(), module.state_dict())


def test_a_failed_call_changes_no_buffer():
    model = convert(
        Around(lambda m, ids: F.embedding(ids + m.count.add_(1), m.weight), count=torch.tensor(0))
    )
    model(torch.tensor([0]))
    with pytest.raises(IndexOutOfRange):
        model(torch.tensor([9]))
    assert model.state_dict()["count"] == 1


def test_the_modules_own_weights_can_be_freed():
    module, ids = built("llama", 1, 8, 2, 1, 16), torch.randint(16, (2, 4))
    model, expected = convert(module), module(ids, ids)
    module.to("meta")
    assert_close(model(ids, ids).value, expected, 1e-5)


def counting(m, x):
    m.calls = getattr(m, "calls", 0) + 1
    return x


def remembering(m, x):
    m.hidden = (x * 2, x)
    return x


OUTSIDE, TRAINED = torch.zeros(1), torch.ones(1, requires_grad=True)
REFUSED = {
    "aten.lgamma": lambda m, x: x.lgamma(),
    "aten._local_scalar_dense": lambda m, x: x if x.sum() > 0 else -x,
    "tolist": lambda m, x: x * x.tolist()[0],
    "aten.argmax": lambda m, x: x.argmax(),
    "aten.index": lambda m, x: x[x > 0],
    "aten.randint": lambda m, x: x * torch.randint(3, [1]),
    "no bfloat16": lambda m, x: x.bfloat16(),
    "the .data": lambda m, x: setattr(m.weight, "data", m.weight.data * 2),
    "is no buffer": lambda m, x: x + OUTSIDE.add_(1),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_converted_is_named_with_its_module(cause):
    with pytest.raises(Unsupported, match=rf"^in 1\.0 \(Around\): .*{cause}"):
        convert(nn.Sequential(nn.Tanh(), nn.Sequential(Around(REFUSED[cause]))), torch.ones(3))
    assert OUTSIDE == 0


@pytest.mark.parametrize(
    ("error", "cause", "attempt"),
    [
        (Unsupported, "sets calls", lambda x: convert(Around(counting), x)),
        (Unsupported, "sets hidden.0", lambda x: convert(Around(remembering), x)),
        (Unsupported, "no autocast", lambda x: torch.autocast("cpu")(convert)(nn.Tanh(), x)),
        (Unsupported, "none of its parameters", lambda x: convert(Around(lambda m, x: x * TRAINED), x)),
        (Unsupported, "returns no tensor", lambda x: convert(Around(lambda m, x: object()), x)),
        (DtypeMismatch, "weight is torch.bfloat16", lambda x: convert(nn.Linear(3, 3).bfloat16())),
        (InvalidArgument, "weight has no values", lambda x: convert(nn.LazyLinear(3))),
        (InvalidArgument, "takes a torch.nn.Module", lambda x: convert(torch.tanh, x)),
        (InvalidArgument, "detach", lambda x: convert(nn.Tanh(), TRAINED)),
        (InvalidArgument, "an input is", lambda x: convert(nn.Tanh(), object())),
        (InvalidArgument, "the seed", lambda x: convert(nn.Tanh(), seed=-1)),
    ],
)
def test_bad_input_is_refused(error, cause, attempt):
    with pytest.raises(error, match=cause):
        attempt(torch.ones(3))
