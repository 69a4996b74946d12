"""Attention with one query, and the layer around it."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn, tensor

import ttc
from benchmarks.cost import count
from tests.harness import BFLOAT16, OPTIONS, assert_close, compiled, program
from tests.layers import make_banks_pay
from ttc.passes.plan import banks

LOWEST = torch.finfo(torch.bfloat16).min


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def attend(query, key, value, mask=None):
    return F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True)


def heads(batch, query_heads, key_heads, keys, size=32):
    shapes = (batch, query_heads, 1, size), *[(batch, key_heads, keys, size)] * 2
    return [torch.randn(shape).bfloat16() for shape in shapes]


def between(firsts, lasts, keys):
    columns = torch.arange(keys)
    return ((columns >= tensor(firsts)[:, None]) & (columns <= tensor(lasts)[:, None]))[:, None, None]


def additive(visible, hidden=LOWEST):
    return torch.where(visible, 0.0, hidden).bfloat16()


@pytest.fixture
def causal_calls(monkeypatch, device):
    """For each call of the decoding kernel, whether it stopped at the positions."""
    seen, kernel = [], device.ttnn.transformer.scaled_dot_product_attention_decode

    def recording(*args, **kwargs):
        seen.append(kwargs["is_causal"])
        return kernel(*args, **kwargs)

    monkeypatch.setattr(device.ttnn.transformer, "scaled_dot_product_attention_decode", recording)
    return seen


@pytest.mark.parametrize("form", [torch.clone, additive], ids=["boolean", "additive"])
@pytest.mark.parametrize("shape", [(4, 2, 96), (20, 4, 70), (9, 3, 256)], ids=str)
def test_only_a_mask_that_hides_more_than_the_future_is_read(shape, form, causal_calls):
    operands, keys = heads(2, *shape), shape[-1]
    ranges = {((0, 0), (0, 31)): True, ((0, 0), (32, keys - 1)): True, ((5, 0), (40, 40)): False}
    run = program(attend, *operands, form(between((0, 0), (1, 1), keys)))
    for (firsts, lasts), is_prefix in ranges.items():
        mask = form(between(firsts, lasts, keys))
        causal_calls.clear()
        assert_close(run(*operands, mask), attend(*operands, mask), BFLOAT16)
        assert causal_calls == [is_prefix and OPTIONS["chips"] == 1]


MASKS = {
    "none": lambda keys: None,
    "one for all": lambda keys: torch.arange(keys)[None] < 37,
    "a row that sees nothing": lambda keys: between((0, 9, 0), (3, 8, 40), keys),
    "a bias for each head": lambda keys: torch.randn(1, 4, 1, keys).bfloat16(),
    "a bias on a prefix": lambda keys: additive(between((0,), (40,), keys), -math.inf) + torch.randn(keys).bfloat16(),
    "a future that is only dimmed": lambda keys: additive(between((0,), (40,), keys), -1.0),
}


@pytest.mark.parametrize("keys", [64, 50])
@pytest.mark.parametrize("mask", MASKS)
def test_masks(mask, keys):
    operands = [*heads(3, 4, 2, keys), MASKS[mask](keys)]
    run = program(attend, *operands)
    assert_close(run(*operands), attend(*operands), BFLOAT16)
    assert "tt.decode_attention" in run.ir("tt")


def test_a_long_mask_from_the_device_is_looked_at_too(causal_calls):
    def function(query, key, value, last):
        return attend(query, key, value, torch.arange(1024)[None] <= last)

    operands = [*heads(1, 2, 1, 1024), tensor(300)]
    assert_close(compiled(function)(*operands), function(*operands), BFLOAT16)
    assert causal_calls[-1] is True


class Layer(nn.Module):
    """As in Llama, with its repeat of the keys and values."""

    def __init__(self, heads, key_heads, size, capacity, batch, head_norm=nn.Identity):
        super().__init__()
        width, self.size = heads * size, size
        self.norms = nn.ModuleList(nn.RMSNorm(width) for _ in range(2))
        self.query, self.out, self.gate, self.up, self.down = (nn.Linear(width, width, bias=False) for _ in range(5))
        self.key, self.value = (nn.Linear(width, key_heads * size) for _ in range(2))
        self.head_norm = head_norm(size)
        self.cache_shape = (batch, key_heads, capacity, size)
        self.bfloat16()

    def caches(self):
        return [torch.zeros(self.cache_shape).bfloat16() for _ in range(2)]

    def forward(self, x, keys, values, length, cos, sin, mask):
        h, at = self.norms[0](x), length + torch.arange(x.shape[1])
        q, k, v = (f(h).unflatten(-1, (-1, self.size)).transpose(1, 2) for f in (self.query, self.key, self.value))
        half = self.size // 2
        q, k = (t * cos + torch.cat([-t[..., half:], t[..., :half]], -1) * sin for t in map(self.head_norm, (q, k)))
        k, v = (
            cache.index_copy_(2, at, new).repeat_interleave(q.shape[1] // new.shape[1], 1)
            for cache, new in ((keys, k), (values, v))
        )
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2))
        h = self.norms[1](x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))

    def inputs(self, length, tokens, padding=0):
        """For `tokens` more, where the last sequence starts with `padding`."""
        batch, _, capacity, size = self.cache_shape
        firsts = F.pad(tensor([padding]), (batch - 1, 0))[:, None, None, None]
        positions, columns = (length + torch.arange(tokens))[:, None], torch.arange(capacity)
        angles = (positions - firsts) * torch.linspace(1, 0.01, size)
        x = torch.randn(batch, tokens, self.query.in_features).bfloat16()
        mask = (columns <= positions) & (columns >= firsts)
        return x, (tensor(length), angles.cos().bfloat16(), angles.sin().bfloat16(), mask)


def generate(layer, padding=0, tolerance=BFLOAT16, **options):
    """A prompt of 30 tokens and four more, across a tile's edge. Gives the programs for the prompt and for a token."""
    twins, runs = layer.caches(), {}
    caches = list(map(ttc.to_device, twins))
    for length, tokens in ((0, 30), *((length, 1) for length in range(30, 34))):
        x, others = layer.inputs(length, tokens, padding)
        if tokens not in runs:
            runs[tokens] = program(layer, x, *caches, *others, **options)
        assert_close(runs[tokens](x, *caches, *others), layer(x, *twins, *others), tolerance)
    assert_close([cache + 0 for cache in caches], twins, tolerance)
    return runs[30], runs[1]


@pytest.mark.parametrize(("batch", "padding"), [(1, 0), (3, 7), (11, 0)])
def test_a_layer(batch, padding):
    for run in generate(Layer(4, 2, 32, 128, batch), padding):
        text = run.ir("tt").partition("@forward")[2]
        assert "ttnn.clone" not in run.source and "tt.neg" not in text
        assert text.count("tt.linear") == 5 or OPTIONS["chips"] > 1


@pytest.mark.parametrize(("batch", "norm"), [(1, nn.LayerNorm), (11, nn.RMSNorm)])
def test_a_norm_of_heads_writes_the_shards_for_rotary(batch, norm):
    _, run = generate(Layer(4, 2, 64, 64, batch, norm))
    lines = run.ir("tt").splitlines()
    assert sum("_norm(" in line and "l1_height_sharded" in line for line in lines) == 2 or OPTIONS["chips"] > 1


@pytest.mark.parametrize("options", [{"opt_level": 0}, {"opt_level": 1}, {"trace": True}], ids=str)
def test_a_layer_with_options(options):
    generate(Layer(2, 1, 64, 96, 2), 3, **options)


def test_a_trace_for_each_kind_of_mask():
    operands, run = heads(2, 20, 4, 64), compiled(attend, trace=True)
    for turn in range(10):
        mask = between((0, 9 * (turn % 2)), (20 + turn, 40), 64)
        assert_close(run(*operands, mask), attend(*operands, mask), BFLOAT16)


@pytest.mark.parametrize(("capacity", "fast_math"), [(128, False), (40, False), (96, True)])
def test_a_bfloat8_cache_never_goes_through_the_host(capacity, fast_math, traffic):
    layer = Layer(4, 2, 32, capacity, 2)
    for run in generate(layer, tolerance=(4 if fast_math else 2) * BFLOAT16, precision="bfloat8", fast_math=fast_math):
        assert f"2x2x{capacity}x32xbf8" in run.ir("tt").partition("@forward")[2].partition("\n")[0]
    assert traffic["up"].count(layer.cache_shape) == 2


def test_a_wide_layer_stays_in_shards(monkeypatch):
    make_banks_pay(monkeypatch)
    _, run = generate(Layer(36, 6, 32, 96, 2))
    lines = run.ir("tt").splitlines()
    for name in ("rms_norm", "banked_linear", "add", "multiply"):
        assert any(f"tt.{name}(" in line and "l1_width_sharded" in line for line in lines), name


@pytest.mark.parametrize(("batch", "precision"), [(1, "keep"), (11, "bfloat8")])
def test_a_prompt_shares_sharded_weights_where_dram_is_short(batch, precision, monkeypatch, traffic):
    make_banks_pay(monkeypatch)
    monkeypatch.setattr(banks, "_DRAM_SHARE", 0)
    prompt, token = generate(Layer(12, 6, 32, 64, batch), tolerance=2 * BFLOAT16, precision=precision)
    assert token.ir("tt").count("tt.banked_linear(") == prompt.ir("tt").count("banks=") > 0
    assert traffic["up"].count((384, 768)) == 1


@pytest.mark.ttnn
@pytest.mark.parametrize("batch", [1, 32])
def test_a_token_costs_the_same_at_any_capacity(batch, device):
    def cost(capacity):
        layer = Layer(20, 2, 32, capacity, batch)
        x, others = layer.inputs(5, 1)
        arguments = (x, *map(ttc.to_device, layer.caches()), *others)
        run = program(layer, *arguments)
        run(*arguments)
        return count(device.real, lambda: run(*arguments))

    short, long = cost(64), cost(512)
    mask_mb = batch * 32 * 512 * 2 / 1e6
    assert short.operations == long.operations <= 32
    assert long.dram_mb - short.dram_mb <= 2 * mask_mb + 0.1


def test_attention_reads_caches_whose_rows_were_just_reordered():
    def step(query, keys, values, order):
        keys.copy_(keys.index_select(0, order))
        values.copy_(values.index_select(0, order))
        return attend(query, keys, values)

    query, *caches = (x.float() for x in heads(3, 2, 2, 128))
    on_device, order = list(map(ttc.to_device, caches)), tensor([1, 0, 1])
    assert_close(compiled(step)(query, *on_device, order), step(query, *caches, order), BFLOAT16)
    assert all(map(torch.equal, on_device, caches))
