"""What a user passes to `assert_correct`, and what comes back."""

import importlib
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

from tapelaws import ops
from tapelaws.model import InvalidArgument
from tapelaws.testing import assert_correct
from testing.fused_kernels import SUBJECTS


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype).requires_grad_()


def with_backward(forward, backward):
    class Kernel(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.x = x.clone()
            return forward(x)

        @staticmethod
        def backward(ctx, g):
            return backward(g, ctx.x)

    return Kernel.apply


def without_the_tail(x):
    return torch.cat([2 * x[:, :64], 0 * x[:, 64:]], 1)


def test_a_failure_is_shrunk_and_says_what_is_wrong_where(failure):
    sizes = {"rows": range(1, 50), "width": range(1, 500)}
    text = failure(
        without_the_tail, lambda x: 2 * x, inputs=lambda rows, width: randn(rows, width), sizes=sizes
    )
    assert text.startswith("without_the_tail is wrong in the output and the gradient of x\n")
    assert "sizes: rows=1, width=65 (shrunk from " in text
    assert "x = float32[1, 65], ones" in text
    assert "the output has 1 of 65 elements wrong, only at index 64 (the last) of axis 1" in text
    assert "at [0, 64]: got 0, expected 2 " in text
    assert "they are zero" in text
    assert re.search(
        r"before shrinking, .* only at indices 64 to \d+ \(the last\) of axis 1\n +\.+\+?#+\n", text
    )


def test_a_wrong_factor_is_named(failure):
    kernel = with_backward(torch.square, lambda g, x: g * x)
    assert "they are 0.5 times the right values" in failure(kernel, lambda x: x * x, randn(3, 4))


def test_a_tighter_rounding_names_the_one_that_would_pass(failure):
    one = SUBJECTS["swiglu"]
    operands = one.inputs(torch.bfloat16)(rows=4, hidden=8)
    text = failure(one.kernel("liger"), one.spec, *operands, rounding="once")
    assert "this case would pass under rounding='as_written'" in text


@pytest.mark.parametrize("kernel", ["named", pytest.param("lambda x: double(x)", marks=pytest.mark.slow)])
def test_the_script_reproduces_a_failure_until_it_is_fixed(kernel, tmp_path, monkeypatch):
    source = "def double(x):\n    return x * {}\n\nnamed = lambda x: double(x)\n"
    (tmp_path / "doubling.py").write_text(source.format(3))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "doubling", raising=False)
    names = vars(importlib.import_module("doubling")) | {"check": assert_correct, "x": randn(2, 3).bfloat16()}
    with pytest.raises(AssertionError) as raised:
        eval(f"check({kernel}, lambda x: x + x, x)", names)
    [script] = shlex.split(str(raised.value).split("reproduce: python ")[1])
    assert "tapelaws" not in (tmp_path / script).read_text().split("sys.path")[0]

    def run():
        return subprocess.run([sys.executable, "-B", script], capture_output=True, text=True)

    wrong = run()
    assert (wrong.returncode, wrong.stderr) == (1, "")
    assert "the gradient of x: 6 of 6 elements are wrong" in wrong.stdout
    (tmp_path / "doubling.py").write_text(source.format(2))
    assert run().returncode == 0


def test_a_kernels_error_stays_text_in_its_script(failure, tmp_path):
    def kernel(x):
        raise ValueError('a\rimport os\n"""\0')

    assert "it raised ValueError: a" in failure(kernel, torch.neg, randn(2))
    [script] = tmp_path.glob("*.py")
    compile(text := script.read_text(), "script", "exec")
    assert "\nimport os" not in text


@pytest.mark.parametrize(
    ("kernel", "complaint"),
    [
        (lambda x: x.neg().sum(), "the output has shape [], and the spec's has [2, 3]"),
        (lambda x: x.neg().bfloat16(), "the output is bfloat16, and the spec's is float32"),
        (lambda x: (x.neg(), x), "the number of outputs is 2, and the spec's is 1"),
        (lambda x: 1.0, "the output is no tensor, but float"),
        (lambda x: x.neg().detach(), "the kernel gives no gradient at all"),
        (lambda x: x.neg() / 0 * 0, "they are not finite"),
        (with_backward(torch.neg, lambda g, x: -g.view(-1).view(2, 3)), "it raised RuntimeError: view size"),
    ],
)
def test_a_wrong_form_fails(kernel, complaint, failure):
    assert complaint in failure(kernel, torch.neg, randn(2, 3))


def test_a_wider_output_passes(check):
    assert check(lambda x: x.float().sum(), torch.sum, randn(9, dtype=torch.bfloat16)).rounding == "once"


def test_a_kernel_that_ignores_its_cotangents_strides_fails(failure):
    kernel = with_backward(torch.neg, lambda g, x: -g.as_strided(g.shape, (g.shape[1], 1)))
    assert "transposed, strides [1, 2]" in failure(kernel, torch.neg, randn(2, 3))


def test_cotangents_come_in_each_layout(check):
    strides = set()
    check(with_backward(torch.neg, lambda g, x: strides.add(g.stride()) or -g), torch.neg, randn(2, 3))
    assert strides == {(3, 1), (1, 2), (6, 1), (6, 2), (0, 1), (1, 0), (0, 0)}


def test_the_kernel_gets_copies_with_the_same_strides(check):
    x, shift = randn(3, 4).T, torch.arange(8.0)[::2, None]
    before = x.detach().clone(), shift.clone()

    def kernel(x, shift):
        assert (x.stride(), shift.stride()) == ((1, 4), (2, 1))
        y = x.add_(shift).clone()
        shift.zero_()
        return y

    check(kernel, torch.add, x, shift)
    assert torch.equal(x, before[0])
    assert torch.equal(shift, before[1])


def test_sizes_reach_both_sides_of_block_edges_and_both_ends(check):
    seen = set()
    sizes = {"rows": range(1, 300), "width": range(8, 600, 8), "is_negated": [False, True]}
    check(
        lambda x, is_negated: seen.add((*x.shape, is_negated)) or (-x if is_negated else x),
        lambda x, is_negated: -x if is_negated else x,
        inputs=lambda rows, width, is_negated: (randn(rows, width), is_negated),
        sizes=sizes,
    )
    rows, widths, flags = map(set, zip(*seen, strict=True))
    assert rows >= {1, 2, 3, 299} | {block + step for block in (16, 32, 64, 128, 256) for step in (-1, 0, 1)}
    assert widths >= {8, 120, 128, 136, 504, 512, 520, 592}
    assert rows <= set(sizes["rows"])
    assert widths <= set(sizes["width"])
    assert flags == {False, True}
    assert {(1, 8, False), (299, 592, True)} <= seen


def test_a_seed_fixes_the_run_and_leaves_the_generators_alone(check):
    def seen_with(**options):
        seen = []
        inputs = {
            "inputs": lambda n: (torch.randn(n, requires_grad=True), torch.randn(n)),
            "sizes": {"n": [3, 5]},
        }
        check(lambda x, y: seen.append(x.tolist() + y.tolist()) or x * y, torch.mul, **inputs, **options)
        return seen

    state = torch.get_rng_state()
    first = seen_with(effort=0.25)
    assert torch.equal(state, torch.get_rng_state())
    assert first == seen_with(effort=0.25) != seen_with(effort=0.25, seed=1)
    assert len(seen_with(effort=2)) == pytest.approx(8 * len(first), rel=0.1)


@pytest.mark.parametrize("spec", [lambda x: (x + 4096) - 4096, lambda x: 0 * x], ids=["cancels", "is zero"])
def test_a_run_that_zeros_would_pass_is_inconclusive(spec, failure):
    assert "is inconclusive" in failure(spec, spec, randn(4, 8, dtype=torch.bfloat16))


def test_a_gradient_that_is_truly_zero_is_judged(check, failure):
    arguments = randn(4, 8), randn(1)
    check(lambda x, shift: x.softmax(-1), lambda x, shift: (x + shift).softmax(-1), *arguments)
    text = failure(lambda x, y: x + (y - y.detach()), lambda x, y: x, *arguments)
    assert "is wrong in the gradient of y" in text


def test_only_generated_values_get_the_statistical_test(check):
    x, weight = (randn(*shape, dtype=torch.bfloat16) for shape in ((4, 64), (64, 8)))
    report = check(spec := lambda x, weight: (x @ weight).relu() @ weight.T, spec, x, weight)
    assert 0 < report.statistical_cases < report.cases
    assert "statistical" in str(report)
    assert check(spec, spec, x, weight.detach()).statistical_cases == 0


def test_a_spec_gets_values_on_which_it_is_defined(check, failure):
    def spec(x, probability):
        return x * F.binary_cross_entropy(probability, torch.ones(5), reduction="none")

    report = check(lambda x, probability: x * -probability.log(), spec, randn(5), randn(5))
    assert report.notes == ["the values of probability were squeezed into 0 to 1, where the spec is finite"]
    assert "only the examples' shapes were tried" in str(report)
    assert "is wrong" in failure(
        lambda x, probability: x.abs() * -probability.log(), spec, randn(5), randn(5)
    )


def test_outputs_of_several_kinds_and_nested_arguments(check, failure):
    def spec(pair, options):
        total = pair[0] + pair[1]
        return total.tanh() * options["scale"], total.detach(), total > 0, options["index"] + 1

    arguments = [randn(3, 4), randn(4)], {"scale": 2, "index": torch.arange(3)}
    assert "the gradient of pair[1]" in check(spec, spec, *arguments).judged
    wrong = lambda *x: (*spec(*x)[:3], torch.arange(3))  # noqa: E731
    assert "is wrong in output 3\n" in failure(wrong, spec, *arguments)


def test_two_modules_have_their_parameters_checked(check, failure):
    class Scale(torch.nn.RMSNorm):
        def forward(self, x):
            return F.rms_norm(x, [8], self.weight.detach())

    spec = torch.nn.RMSNorm(8)
    assert "the gradient of weight" in check(torch.nn.RMSNorm(8), spec, randn(3, 8)).judged
    assert "is wrong in the gradient of weight\n" in failure(Scale(8), spec, randn(3, 8))
    renamed = torch.nn.Sequential(Scale(8))
    assert "is wrong in the gradient of weight\n" in failure(renamed, spec, randn(3, 8))
    assert spec.weight.grad is None
    assert spec.weight.eq(1).all()
    assert "are not arguments" in str(check(lambda x: spec(x), spec, randn(3, 8)))


@pytest.mark.parametrize("hidden", [-torch.inf, torch.finfo(torch.bfloat16).min, -1e9, -1e4])
def test_a_mask_may_be_any_very_low_number(hidden, failure, check):
    def spec(x, is_hidden):
        scores = x.masked_fill(is_hidden, hidden) / 2
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        return scores.softmax(-1), weights / weights.sum(-1, keepdim=True)

    arguments = randn(4, 6, dtype=torch.bfloat16), torch.ones(4, 6, dtype=torch.bool).triu(2)
    check(spec, spec, *arguments, effort=0.5)
    assert "is wrong" in failure(lambda x, is_hidden: spec(x, is_hidden.triu(3)), spec, *arguments)


@pytest.mark.parametrize("hidden", [torch.finfo(torch.bfloat16).min, -1e9])
def test_a_mask_may_be_made_by_arithmetic(hidden, check):
    def spec(x, is_seen):
        scores = (x + (1.0 - is_seen) * hidden).clamp(min=torch.finfo(x.dtype).min)
        return scores.softmax(-1).nan_to_num() / is_seen.sum().item()

    check(
        spec,
        spec,
        randn(4, 6, dtype=torch.bfloat16),
        torch.ones(4, 6, dtype=torch.bfloat16).tril(),
        effort=0.3,
    )


def test_a_result_with_no_bound_must_be_finite_where_the_specs_is(failure):
    def overflowing(q, k, v):
        weights = (q.float() @ k.float().T).exp()
        return (weights / weights.sum(-1, keepdim=True) @ v.float()).to(q.dtype)

    operands = [randn(4, 4, dtype=torch.bfloat16) for _ in "qkv"]
    assert "they are not finite" in failure(overflowing, lambda q, k, v: (q @ k.T).softmax(-1) @ v, *operands)
    text = failure(lambda x: x / x.norm(dim=-1, keepdim=True), F.normalize, randn(3, 4))
    assert re.search(r"got nan, expected \S+ \(allowed: any finite number\)", text)


def test_a_tie_of_one_function_with_itself_leaves_no_choice(check, failure):
    def clipped(x):
        ratio = (x - x.detach()).exp()
        return torch.minimum(ratio * 3, ratio.clamp(0.8, 1.2) * 3)

    check(clipped, clipped, randn(5))
    assert "is wrong in the gradient" in failure(
        lambda x: 3 * (2 * (x - x.detach())).exp(), clipped, randn(5)
    )


def test_each_flag_must_be_judged(failure):
    def spec(x, cancels):
        return (x + 4096) - 4096 if cancels else x

    options = {"inputs": lambda cancels: (randn(9).bfloat16(), cancels), "sizes": {"cancels": [False, True]}}
    assert "for the output with cancels=True, zeros would have passed" in failure(spec, spec, **options)


def test_an_output_that_the_spec_detaches_may_send_no_gradient(failure):
    assert "is wrong in the gradient of x" in failure(
        lambda x: (x, x * 2), lambda x: (x, x.detach() * 2), randn(3)
    )


def test_it_works_where_gradients_are_off(check):
    x = randn(3)
    with torch.inference_mode():
        assert "the gradient of x" in check(torch.exp, lambda x: x.exp(), x, effort=0.1).judged


def test_float64_in_a_spec_asks_no_more_of_a_float32_kernel(check):
    check(lambda x: x.exp().sum(-1), lambda x: x.double().exp().sum(-1).float(), randn(3, 50))


@pytest.mark.parametrize(
    "spec",
    [ops.rms_norm, lambda x, w: ops.rms_norm(x, w), lambda x, w: x.rms_norm(w)],
    ids=["op", "call", "method"],
)
def test_a_spec_in_our_ops(spec, check, failure):
    one, operands = SUBJECTS["rms_norm"], (randn(3, 8, dtype=torch.bfloat16), randn(8, dtype=torch.bfloat16))
    assert check(one.kernel("once"), spec, *operands, effort=0.2).rounding == "once"
    assert "is wrong" in failure(one.kernel("n_minus_1"), spec, *operands)


def test_a_custom_op_of_torch_library(check):
    @torch.library.custom_op("tapelaws_tests::cube", mutates_args=())
    def cube(x: torch.Tensor) -> torch.Tensor:
        return x * x * x

    cube.register_autograd(
        lambda ctx, g: 3 * ctx.saved_tensors[0].square() * g,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    check(cube, lambda x: x**3, randn(7), effort=0.5)


def test_a_kernel_in_jax(check, failure, tmp_path):
    jax = pytest.importorskip("jax")
    x, is_kept = jax.numpy.ones((3, 4), "bfloat16"), np.eye(3, 4, dtype=bool)

    def kernel(x, is_kept):
        return jax.nn.silu(x) * is_kept

    check(kernel, lambda x, is_kept: F.silu(x) * is_kept, x, is_kept, effort=0.5)
    check(kernel, lambda x, is_kept: ops.silu(x) * is_kept, x, is_kept, effort=0.5)
    check(jax.jit(kernel), lambda x, is_kept: F.silu(x) * is_kept, randn(3, 4), torch.eye(3, 4), effort=0.5)
    text = failure(lambda x: x * jax.lax.stop_gradient(x), lambda x: x * x, x)
    assert "is wrong in the gradient of x" in text


def test_sizes_whose_bound_does_not_fit_are_named(check, failure, monkeypatch):
    monkeypatch.setattr("tapelaws.testing.specs.machine_memory", lambda: 10**5)
    with pytest.warns(UserWarning, match="was not checked at every size: no bound fits in memory for n=1000"):
        check(torch.neg, torch.neg, inputs=randn_of, sizes={"n": [2, 1000]})
    assert "is inconclusive" in failure(torch.neg, torch.neg, randn(1000))


def randn_of(n):
    return randn(n)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((), {}, "give either example arguments"),
        ((1.0,), {}, "there is no tensor among the arguments"),
        ((randn(2),), {"inputs": randn_of}, "give either example arguments"),
        ((randn(2),), {"sizes": {"n": [1]}}, "sizes is a dict that goes with inputs="),
        ((), {"inputs": randn_of, "sizes": {"n": 5}}, r"sizes\['n'\] must be a range or a list"),
        ((), {"inputs": randn_of, "sizes": {"n": range(0)}}, r"sizes\['n'\] is empty"),
        ((randn(2),), {"rounding": "onse"}, "once"),
        ((randn(2),), {"arithmetic": "tensorcore"}, "tensor-core"),
        ((randn(2),), {"effort": 0}, "effort must be a number above 0"),
        ((randn(2),), {"seed": -1}, "seed must be a whole number"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(InvalidArgument, match=message):
        assert_correct(torch.neg, torch.neg, *arguments, **options)
