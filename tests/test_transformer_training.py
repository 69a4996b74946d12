"""The short forms of a transformer's gradients, and the one form of each weight that both graphs read."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ttc
from tests.harness import BFLOAT16, FLOAT32, MATRIX_UNIT, assert_close, assert_gradients_close, compiled, relative_error
from ttc.dialects import tt
from ttc.dialects.tt import blocking
from ttc.passes.plan import choices
from ttc.runtime.executable import Executable

BF16, F32 = torch.bfloat16, torch.float32
ONE_ROUNDING = 4e-3  # Of a bfloat16 result, with a margin.

slow = pytest.mark.slow
both_dtypes = pytest.mark.parametrize("dtype", [BF16, pytest.param(F32, marks=slow)], ids=str)


def _widened(x):
    return x.double() if x.is_floating_point() else x


def differentiate(function, *inputs):
    """The result and the gradients of the floats. The result's own gradient is the same in any dtype."""
    inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
    result = function(*inputs)
    gradient = torch.linspace(1, 99, result.numel()).sin().bfloat16().to(result.dtype).reshape(result.shape)
    return result.detach(), *torch.autograd.grad(result, [x for x in inputs if x.requires_grad], gradient)


def check(function, *inputs, tolerance=BFLOAT16, reference=None, **options):
    """Against eager PyTorch in float64. Gives ttc's result and gradients, and those."""
    got = differentiate(compiled(function, **options), *inputs)
    want = differentiate(reference or function, *map(_widened, inputs))
    assert_close([x.double() for x in got], [x.double() for x in want], tolerance)
    return got, want


@pytest.fixture
def sources(monkeypatch):
    """What each program does on every call."""
    seen, load = [], Executable.__init__

    def recording(executable, source, *args):
        seen.append(source.text.partition("def forward")[2])
        load(executable, source, *args)

    monkeypatch.setattr(Executable, "__init__", recording)
    return seen


@pytest.mark.parametrize(
    "shape",
    [(2, 9, 96), *(pytest.param(x, marks=slow) for x in [(33, 200), (7,), (2, 2, 5, 64), (40, 257), (3, 8192)])],
    ids=str,
)
def test_layer_norm(shape):
    x, weight, bias = torch.randn(shape) * 2 + 5, torch.randn(shape[-1]), torch.randn(shape[-1])
    inputs = (value.bfloat16() for value in (x, weight, bias))
    got, want = check(lambda x, *affine: F.layer_norm(x, shape[-1:], *affine), *inputs, tolerance=2 * ONE_ROUNDING)
    if x.numel() > 1000:  # An error of scale would add up over the layers.
        assert got[1].double().norm() / want[1].norm() == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize(("target", "calls"), [("wormhole", 1), ("blackhole", 0)])
def test_only_wormhole_has_a_kernel_for_the_gradient_of_a_layer_norm(target, calls, sources):
    x, weight = torch.randn(2, 9, 96, dtype=BF16), torch.randn(96, dtype=BF16)
    options = {"device": "reference", "target": target}
    check(lambda x, weight: F.layer_norm(x, (96,), weight), x, weight, tolerance=2 * ONE_ROUNDING, **options)
    assert sources[1].count("moreh_layer_norm_backward") == calls


@slow
def test_layer_norm_without_a_weight():
    x, bias = torch.randn(5, 64, dtype=BF16), torch.randn(64, dtype=BF16)
    check(lambda x, bias: F.layer_norm(x, (64,), bias=bias) + F.layer_norm(x * x, (64,)), x, bias)


@both_dtypes
def test_rms_norm_in_float32_and_a_gated_unit(dtype):
    def block(x, weight, up):
        wide = x.to(torch.promote_types(x.dtype, F32))
        return F.silu(weight * (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype)) * up

    x, weight, up = (torch.randn(shape, dtype=dtype) for shape in [(2, 9, 40), (40,), (2, 9, 40)])
    check(block, x, weight, up, tolerance=BFLOAT16 if dtype == BF16 else MATRIX_UNIT)


@pytest.mark.parametrize("tables", [(1, 1), pytest.param((2, 1), marks=slow)], ids=str)
def test_the_gradient_of_a_rotary_embedding_is_one(tables, sources):
    def rotary(x):
        return x * cos.to(x.dtype) + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin.to(x.dtype)

    cos, sin = torch.randn(2, *tables, 9, 64, dtype=BF16)  # Their halves differ, unlike a model's.
    check(rotary, torch.randn(2, 3, 9, 64, dtype=BF16))
    assert "rotary_embedding" in sources[-1]


VISIBLE = torch.arange(37) >= torch.tensor([0, 30])[:, None, None, None]
ATTENTION = {
    "grouped_and_causal": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True),
    "plain": lambda q, k, v: F.scaled_dot_product_attention(q[:, :2, :20], k, v, scale=0.3),
    "queries_that_see_no_key": lambda q, k, v: F.scaled_dot_product_attention(
        q[:, :2], k, v, VISIBLE & torch.ones(37, 37, dtype=torch.bool).tril()
    ),
    "trained_mask": lambda q, k, v: F.scaled_dot_product_attention(q[:, :2], k, v, q[:1, 2:] @ k[:1].mT / 8),
    "shared_keys": lambda q, k, v: F.scaled_dot_product_attention(q, k[:1, :1], v[:1, :1]),
}


@both_dtypes
@pytest.mark.parametrize("name", [x if x == "grouped_and_causal" else pytest.param(x, marks=slow) for x in ATTENTION])
def test_attention(name, dtype):
    check(ATTENTION[name], *(torch.randn(2, heads, 37, 32, dtype=dtype) for heads in (4, 2, 2)))


def test_attention_without_batch_or_heads():
    check(F.scaled_dot_product_attention, *torch.randn(3, 32, 32, dtype=BF16))


@pytest.mark.parametrize(
    ("shape", "is_padded"),
    [
        ((2, 3, 64), True),
        *(pytest.param(*x, marks=slow) for x in [((5, 5, 96), False), ((5, 7, 160), True), ((1, 1, 1024), False)]),
    ],
    ids=str,
)
def test_softmax_scales_and_masks_the_scores(shape, is_padded, sources):
    """The first queries of a padded sequence see no key."""

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, visible if is_padded else None, 0, not is_padded, scale=0.25)

    batch, _, length = shape
    starts = 7 * torch.arange(batch)[:, None, None, None]
    visible = torch.ones(length, length, dtype=torch.bool).tril() & (torch.arange(length) >= starts)
    check(attend, *torch.randn(3, *shape, 32, dtype=BF16), tolerance=2 * ONE_ROUNDING)
    assert "scale_mask_softmax" in sources[1]


class SelfAttention(nn.Module):
    def __init__(self, key_heads, bias):
        super().__init__()
        self.key, self.query, self.value = (nn.Linear(40, 32 * heads, bias) for heads in (key_heads, 4, key_heads))

    def forward(self, x):
        key, query, value = (layer(x).unflatten(-1, (-1, 32)).transpose(1, 2) for layer in self.children())
        return F.scaled_dot_product_attention(query, key, value, enable_gqa=True)


@pytest.mark.parametrize(
    ("key_heads", "bias", "dtype"), [(4, True, BF16), pytest.param(2, False, F32, marks=slow)], ids=str
)
def test_one_linear_reads_three_weights_on_the_device(key_heads, bias, dtype, sources):
    model, x = SelfAttention(key_heads, bias).to(dtype), torch.randn(2, 37, 40, dtype=dtype)
    twin = copy.deepcopy(model).double()
    run = compiled(ttc.to_device(model))
    assert_gradients_close(_step(run, model, x), _step(twin, twin, x.double()), BFLOAT16)
    assert sources[0].count("ttnn.linear") == 1


@slow
def test_products_add_up_the_gradients_of_shared_keys(sources):
    check(ATTENTION["grouped_and_causal"], *(torch.randn(2, heads, 64, 32, dtype=BF16) for heads in (6, 2, 2)))
    assert "ttnn.sum" not in sources[-1]


@slow
@both_dtypes
@pytest.mark.parametrize("scale", [0.25, 0.17])
def test_attention_with_dropout(dtype, scale):
    """The values end in an identity matrix, so the result shows which weights were dropped."""

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, VISIBLE, dropout_p=0.5, scale=scale)

    def reference(q, k, v):
        return ((q @ k.mT * scale).masked_fill(~VISIBLE, -math.inf).softmax(-1) * kept * 2) @ v

    q, k, v = torch.randn(3, 2, 2, 37, 32, dtype=dtype)
    v = torch.cat([v, torch.eye(37, dtype=dtype).expand(2, 2, 37, 37)], -1)
    torch.manual_seed(1)
    kept = differentiate(compiled(attend), q, k, v)[0][..., 32:] != 0
    assert kept[0].float().mean() == pytest.approx(0.5, abs=0.05)
    torch.manual_seed(1)
    check(attend, q, k, v, reference=reference)


@both_dtypes
def test_dropout_follows_the_seed_with_one_program(dtype, device):
    def step(seed):
        torch.manual_seed(seed)
        x = values.clone().requires_grad_()
        (y := run(x)).backward(values)
        assert torch.equal(x.grad, y)
        return y.detach()

    run, values = compiled(lambda x: F.dropout(x, 0.3)), torch.rand(128, 100).add(1).to(dtype)
    first = step(1)
    programs = device.real and device.handle.num_program_cache_entries()
    assert torch.equal(step(1), first)
    assert not torch.equal(step(2), first)
    assert programs == (device.real and device.handle.num_program_cache_entries())
    assert (first == 0).float().mean() == pytest.approx(0.3, abs=0.015)
    assert len((first[:, :96] == 0).reshape(4, 32, 3, 32).transpose(1, 2).reshape(12, -1).unique(dim=0)) == 12
    assert_close(first, values * ((first != 0).to(dtype) / 0.7), 1e-6)


def test_numbers_beside_float32_arithmetic_lose_nothing(sources):
    def chain(bias):
        first, second, column = (value.to(bias.dtype) for value in (x, y, narrow))
        return ((first * 0.3) * (second * second) / 8 - 1.7) * (column + 0.001).rsqrt() + bias

    x, y, narrow = torch.randn(40, 50), torch.randn(40, 50), torch.rand(40, 1).bfloat16()
    check(chain, torch.randn(40, 50), tolerance=FLOAT32)
    assert sources[0].count("ttnn.multiply") == 2


@pytest.mark.parametrize(("rows", "fast_math"), [pytest.param(1024, True, marks=slow), (700, False)])
def test_a_product_sums_the_gradient_of_a_bias(rows, fast_math, sources):
    x, bias = torch.randn(rows, 200, dtype=BF16), torch.full((200,), 9, dtype=BF16)
    check(lambda bias: (x.to(bias.dtype) + bias).abs(), bias, tolerance=ONE_ROUNDING, fast_math=fast_math)
    assert "ttnn.sum" not in sources[-1]


@pytest.mark.parametrize(
    ("rows", "width", "inner"),
    [
        ((2, 128), 256, 64),
        *(pytest.param(*x, marks=slow) for x in [((9, 64), 288, 352), ((288,), 800, 32), ((45, 64), 320, 96)]),
    ],
    ids=str,
)
def test_products_add_to_the_gradient_of_their_shared_input(rows, width, inner, sources):
    def branches(x):
        return torch.cat([F.linear(x, first.to(x.dtype)), F.linear(x, second.to(x.dtype)), x], -1)

    first, second = torch.randn(2, inner, width, dtype=BF16) / 8
    check(branches, torch.randn(*rows, width, dtype=BF16), tolerance=ONE_ROUNDING)
    assert sources[1].count("matmul_addcmul") == 2


LABELS = torch.tensor([3, 0, -100, 69, 3] * 7)


@pytest.mark.parametrize("reduction", ["mean", *(pytest.param(x, marks=slow) for x in ("sum", "none"))])
@both_dtypes
def test_cross_entropy_of_widened_logits(dtype, reduction):
    def loss(x, labels):
        return F.cross_entropy(x.to(torch.promote_types(x.dtype, F32)).view(-1, 70), labels, reduction=reduction)

    logits = (torch.randn(5, 7, 70) * 3).to(dtype)
    got, want = check(loss, logits, LABELS, tolerance=ONE_ROUNDING if dtype == BF16 else 100 * FLOAT32)
    assert relative_error(got[0], want[0]) < 100 * FLOAT32


@slow
def test_cross_entropy_keeps_the_small_gradient_of_a_confident_row():
    labels = LABELS.clamp(min=0)
    logits = torch.randn(35, 70) + 12 * F.one_hot(labels, 70)
    logits[:, 5] = -math.inf
    check(F.cross_entropy, logits.bfloat16(), labels, tolerance=2 * ONE_ROUNDING)


@slow
def test_cross_entropy_with_weights_smoothing_or_nothing_to_count():
    def loss(x):
        return F.cross_entropy(x, LABELS, weights.to(x.dtype)) + F.cross_entropy(x, LABELS, label_smoothing=0.1)

    x, weights = torch.randn(35, 70), torch.rand(70)
    check(loss, x, tolerance=MATRIX_UNIT)
    result, gradient = differentiate(compiled(F.cross_entropy), x, torch.full((35,), -100))
    assert not result.isfinite()
    assert not gradient.any()


def test_cross_entropy_refuses_a_label_out_of_range():
    with pytest.raises(ttc.TtcError, match="out of range"):
        compiled(F.cross_entropy)(torch.randn(2, 7, requires_grad=True), torch.tensor([1, 7]))


@pytest.mark.parametrize("rows", [pytest.param(5, marks=slow), 1500])
def test_an_embedding_adds_up_repeated_tokens_in_float32(rows):
    tokens = torch.randint(3, (2, 333))
    tokens[0, :40] = torch.randint(rows, (40,))
    tokens[1, 0] = rows - 1

    def embed(table, tokens):
        return F.embedding(tokens, table, padding_idx=1).abs()

    got, want = check(embed, torch.randn(rows, 40, dtype=BF16), tokens, tolerance=ONE_ROUNDING)
    assert torch.equal(got[1].any(-1), want[1].any(-1))


class Projections(nn.Module):
    """A weight in each of the ways that models multiply by one."""

    def __init__(self):
        super().__init__()
        self.linear, self.bias = nn.Linear(40, 72), nn.Parameter(torch.randn(33))
        self.transposed, self.plain = nn.Parameter(torch.randn(50, 72) / 8), nn.Parameter(torch.randn(50, 33) / 8)

    def forward(self, x):
        return torch.addmm(self.bias, (self.linear(x).tanh() @ self.transposed.T).flatten(0, 1), self.plain)


def _step(run, model, *inputs):
    model.zero_grad()
    output = run(*inputs).float()
    (output * torch.linspace(0, 99, output.numel()).sin().reshape(output.shape)).sum().backward()
    return [parameter.grad.double() for parameter in model.parameters() if parameter.requires_grad]


@both_dtypes
def test_a_weight_on_the_device_is_read_as_it_lies(dtype, sources):
    model, x = Projections().to(dtype), torch.randn(2, 37, 40, dtype=dtype, requires_grad=True)
    twin = copy.deepcopy(model).double()
    run = compiled(ttc.to_device(model))
    assert_gradients_close(_step(run, model, x), _step(twin, twin, x.double()), BFLOAT16)
    with torch.no_grad():
        assert_close(run(x).double(), twin(x.double()), BFLOAT16)
    assert sum("transpose_b" in source for source in sources) == 3
    assert not any("ttnn.permute" in source for source in sources)


@pytest.mark.parametrize("precision", ["keep", pytest.param("bfloat8", marks=slow)])
def test_both_graphs_share_one_upload_of_a_frozen_weight(precision, traffic):
    model, x = Projections().bfloat16().requires_grad_(False), torch.randn(2, 37, 40, dtype=BF16)
    with torch.enable_grad():
        check(model, x, reference=copy.deepcopy(model).double(), tolerance=2 * BFLOAT16, precision=precision)
    matrices = [sorted(shape) for shape in traffic["up"] if len(shape) == 2 and 1 < shape[0] != 74]
    assert sorted(matrices) == [[33, 50], [40, 72], [50, 72]]


def _only_multicast(monkeypatch, multicast):
    interleaved = blocking._interleaved

    def candidates(product, target):
        every = list(interleaved(product, target))
        return [x for x in every if x.multicast == multicast] or every

    monkeypatch.setattr(blocking, "_interleaved", candidates)
    monkeypatch.setattr(tt.matmul, "best_blockings", blocking.best_blockings.__wrapped__)


@slow
@pytest.mark.parametrize("multicast", blocking.MULTICASTS)
def test_each_kernel_transposes_factors_whose_padding_is_not_zero(multicast, monkeypatch, sources):
    def products(x, y):
        return (x.exp() @ y.exp().mT).sqrt()

    _only_multicast(monkeypatch, multicast)
    batch = (3,) if multicast == "none" else ()
    check(products, torch.randn(*batch, 100, 70) / 4 - 2, torch.randn(*batch, 150, 70) / 4 - 2, tolerance=MATRIX_UNIT)
    assert "transpose_b" in sources[0]
    assert "transpose_a" in sources[1]


@slow
def test_transposes_and_mixed_floats_in_shards(small_shards, sources, monkeypatch):
    monkeypatch.setattr(choices, "move_time", lambda *_: 0)  # Here each run of ops in shards is short.

    def adapted(x, weight, bias, down, up):
        wide = F.dropout(x, 1e-9).to(down.dtype) * x.to(down.dtype).cos()
        return F.silu((F.linear(x, weight, bias) + F.linear(F.linear(wide, down), up)).to(x.dtype)) * x

    x, weight, bias = (torch.randn(shape, dtype=BF16) for shape in [(2, 128, 256), (256, 256), (256,)])
    check(adapted, x, weight / 16, bias, torch.randn(8, 256) / 16, torch.randn(256, 8) / 4)
    assert "SHARDS" in sources[1]  # What the forward graph makes is saved, and so lies in DRAM.


SIZES = {"vocab_size": 131, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
MODELS = {
    "BertForMaskedLM": dict(**SIZES, intermediate_size=96, hidden_dropout_prob=0, attention_probs_dropout_prob=0),
    "GPT2LMHeadModel": dict(**SIZES, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, use_cache=False),
    "LlamaForCausalLM": dict(**SIZES, intermediate_size=96, num_key_value_heads=1, use_cache=False),
    "T5ForConditionalGeneration": dict(
        **SIZES,
        **{
            "d_kv": 32,
            "d_ff": 96,
            "num_decoder_layers": 1,
            "dropout_rate": 0,
            "decoder_start_token_id": 0,
            "use_cache": False,
        },
        feed_forward_proj="gated-gelu",  # Rounding can flip a relu.
    ),
    "ViTForImageClassification": dict(**SIZES, intermediate_size=96, image_size=24, patch_size=8, num_labels=5),
}


@slow
@pytest.mark.parametrize("place", ["device", "host"])
@pytest.mark.parametrize("dtype", [BF16, F32], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_with_padding_and_ignored_labels(name, dtype, place):
    import transformers

    kind = getattr(transformers, name)
    model = kind(kind.config_class(**MODELS[name])).to(dtype).train()
    model.loss_type = model.loss_type or "ForCausalLM"  # Without one, GPT-2 logs a warning, which breaks the graph.
    tokens, mask = torch.randint(131, (2, 19)), torch.arange(19) < torch.tensor([[19], [11]])
    inputs = {"input_ids": tokens, "attention_mask": mask.long(), "labels": tokens.masked_fill(~mask, -100)}
    if "pixel_values" in kind.main_input_name:
        inputs = {"pixel_values": torch.randn(2, 3, 24, 24).to(dtype), "labels": torch.tensor([4, 1])}

    def step(run, model):
        (loss := run(**inputs).loss).backward()
        return loss.item(), [parameter.grad.float() for parameter in model.parameters()]

    twin = copy.deepcopy(model).float()
    run = compiled(ttc.to_device(model) if place == "device" else model)
    (loss, got), (eagers_loss, want) = step(run, model), step(twin, twin)
    assert loss == pytest.approx(eagers_loss, rel=1e-2)
    assert_gradients_close(got, want, 2 * BFLOAT16)
