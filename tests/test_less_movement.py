"""Networks of images and sound give eager's values, with little that only moves data."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.harness import BFLOAT16, EXACT, MATRIX_UNIT, assert_close, compiled, program
from tests.test_fusion import bf16, calls


class Of(nn.Module):
    """A function of some layers and of the inputs."""

    def __init__(self, function, *layers, dtype=torch.bfloat16):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers).to(dtype)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


@pytest.mark.parametrize("function", [lambda x: x / 1, lambda x: x * 1.0, lambda x: x - 0, lambda x: x + -0.0])
def test_arithmetic_that_changes_nothing_vanishes(function):
    assert calls(lambda x: function(x.abs()), torch.randn(3, 40), tolerance=EXACT) == {"abs": 1}


def test_adding_zero_stays_only_where_the_sign_of_a_zero_could_show():
    x = torch.tensor([[-0.0, 0.0, -2.0, 3.0, 1.0]])
    assert calls(lambda x: x + 0, x, tolerance=EXACT) == {"add": 1}
    assert calls(lambda x: x.abs() + 0, torch.arange(-3, 3)) == {"abs": 1}
    around = Of(lambda linear, x: linear(x + 0) + 0, nn.Linear(5, 8), dtype=torch.float32)
    assert calls(around, x, tolerance=MATRIX_UNIT) == {"linear": 1}


def test_a_division_by_one_still_makes_floats_of_integers():
    calls(lambda x: (x / 1, x * 1.0, x + 0.0), torch.arange(5), tolerance=EXACT)


@pytest.mark.parametrize(("kernel", "padding", "dilation"), [(1, 0, 1), (3, 1, 1), (3, 2, 2), (2, 1, 2)])
def test_a_convolution_of_one_pixel_is_a_linear(kernel, padding, dilation):
    conv = nn.Conv2d(40, 24, kernel, padding=padding, dilation=dilation).bfloat16()
    meets_the_pixel = padding % dilation == 0
    assert ("conv2d" not in calls(conv, bf16(3, 40, 1, 1))) == meets_the_pixel


def test_squeezing_and_exciting_a_batch_keeps_the_channels_last():
    def f(conv, squeeze, excite, last, x):
        y = conv(x)
        return last(y * excite(squeeze(y.mean((2, 3), keepdim=True)).relu()).sigmoid())

    layers = nn.Conv2d(8, 32, 3, padding=1), nn.Conv2d(32, 8, 1), nn.Conv2d(8, 32, 1), nn.Conv2d(32, 8, 3)
    made = calls(Of(f, *layers), bf16(2, 8, 8, 8))
    assert (made["conv2d"], made["linear"], made["permute"]) == (2, 2, 2)


@pytest.mark.parametrize("half", [16, 20, 32])
def test_channels_that_are_split_and_joined_need_no_slice(half):
    def f(enter, block, leave, x):
        kept, worked = F.silu(enter(x)).chunk(2, 1)
        return leave(torch.cat([kept, worked, worked + block(worked)], 1)).flatten(2)

    layers = nn.Conv2d(24, 2 * half, 1), nn.Conv2d(half, half, 3, padding=1), nn.Conv2d(3 * half, 24, 1)
    made = calls(Of(f, *layers), bf16(1, 24, 10, 12))
    assert "slice" not in made and (made["linear"], made["conv2d"], made["permute"]) == (3, 1, 2)


def test_the_halves_of_a_gated_unit_are_linears_of_their_own():
    def f(linear, x):
        value, gate = linear(x).chunk(2, -1)
        return value * F.gelu(gate)

    assert calls(Of(f, nn.Linear(40, 100)), bf16(2, 9, 40)) == {"linear": 2, "multiply": 1}


@pytest.mark.parametrize(("narrow", "wide", "size"), [(24, 144, 12), (32, 192, 15), (96, 576, 14)])
def test_inverted_residual_blocks(narrow, wide, size):
    def block(expand, depthwise, project, x):
        return x + project(F.relu6(depthwise(F.relu6(expand(x)))))

    layers = nn.Conv2d(narrow, wide, 1), nn.Conv2d(wide, wide, 3, padding=1, groups=wide), nn.Conv2d(wide, narrow, 1)
    made = calls(Of(block, *layers), bf16(1, narrow, size, size))
    assert (made["linear"], made["conv2d"]) == (2, 1) and "to_memory_config" not in made


def test_a_chain_of_narrow_convolutions_stays_in_tiles():
    layers = nn.Conv2d(3, 16, 3), nn.Conv2d(16, 24, 3), nn.Conv2d(24, 8, 1), nn.Conv2d(8, 20, 1), nn.Conv2d(20, 32, 3)
    assert calls(nn.Sequential(*layers).bfloat16(), bf16(1, 3, 20, 20)).get("to_layout", 0) <= 1


@pytest.mark.parametrize("kernel", [1, 3])
def test_what_an_op_leaves_in_the_channels_padding_does_not_reach_a_convolution(kernel):
    def f(first, second, x):
        y = first(x).square() + 1
        return second((y - 1) / (y - 1).clamp(min=0) + (y - 1).sqrt())

    first = nn.Conv2d(16, 20, 3)
    nn.init.constant_(first.bias, 4)
    calls(Of(f, first, nn.Conv2d(20, 32, kernel)), bf16(1, 16, 10, 10))


def test_causal_blocks_of_sound_keep_the_channels_last():
    def f(enter, gated, leave, x):
        y = enter(x)
        value, gate = gated(F.pad(y, (2, 0))).chunk(2, 1)
        return leave(torch.cat([y + value.tanh() * gate.sigmoid(), y], 1))

    layers = nn.Conv1d(4, 32, 5, 2), nn.Conv1d(32, 64, 3), nn.Conv1d(64, 8, 3)
    assert calls(Of(f, *layers), bf16(2, 4, 100))["permute"] == 2


def heads_of(x, heads):
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


@pytest.mark.parametrize("size", [8, 40, 80])
@pytest.mark.parametrize("is_joint", [False, True])
def test_heads_that_fill_no_tile_are_padded_in_the_weights(size, is_joint):
    def f(joint, query, key, value, out, x):
        parts = joint(x).chunk(3, -1) if is_joint else (query(x), key(x), value(x))
        return out(F.scaled_dot_product_attention(*(heads_of(part, 3) for part in parts)).transpose(1, 2).flatten(2))

    layers = nn.Linear(48, 9 * size), *(nn.Linear(48, 3 * size) for _ in range(3)), nn.Linear(3 * size, 48)
    made = calls(Of(f, *layers), 3 * bf16(2, 20, 48))
    assert made["linear"] == 2 and not made.keys() & {"pad", "slice", "permute", "to_layout"}


@pytest.mark.parametrize("size", [32, 40])
def test_cross_attention_splits_each_of_its_heads_with_one_op(size):
    def f(query, key, value, out, x, context):
        parts = query(x) * size**-0.5, key(context), value(context)
        attended = F.scaled_dot_product_attention(*(heads_of(part, 2) for part in parts), scale=1.0)
        return out(attended.transpose(1, 2).flatten(2))

    layers = nn.Linear(48, 2 * size), nn.Linear(24, 2 * size), nn.Linear(24, 2 * size), nn.Linear(2 * size, 48)
    made = calls(Of(f, *layers), 3 * bf16(2, 40, 48), 3 * bf16(2, 7, 24))
    assert made["nlp_create_qkv_heads"] == 3 and not made.keys() & {"pad", "slice", "permute", "multiply"}


def test_a_key_that_is_also_returned_keeps_its_size():
    def f(query, key, x):
        keys = heads_of(key(x), 2)
        return F.scaled_dot_product_attention(heads_of(query(x), 2), keys, keys), keys

    assert calls(Of(f, nn.Linear(16, 48), nn.Linear(16, 48)), bf16(1, 9, 16))["linear"] == 2


@pytest.mark.parametrize(("batch", "head_size"), [(1, 32), (2, 32), (2, 16)])
def test_attention_in_shifted_windows_fuses(batch, head_size):
    swin = pytest.importorskip("torchvision.models.swin_transformer")
    block = swin.ShiftedWindowAttention(2 * head_size, [3, 3], [1, 1], 2).bfloat16().eval()
    nn.init.normal_(block.relative_position_bias_table)
    made = calls(block, 2 * bf16(batch, 6, 8, 2 * head_size))
    assert (made["scaled_dot_product_attention"], made["linear"]) == (1, 2)
    assert not made.keys() & {"softmax", "matmul", "multiply"}


@pytest.mark.parametrize(("dtype", "channels"), [(torch.bfloat16, 3), (torch.float32, 40), (torch.int32, 3)])
@torch.no_grad()
def test_rolling_an_image_converts_its_layout_once_each_way(dtype, channels):
    def f(x):
        return x.abs().roll((2, -3), (1, 2)).neg()

    x = (100 * torch.randn(2, 9, 10, channels)).to(dtype)
    run = program(f, x)
    assert_close(run(x), f(x), EXACT)
    assert run.report.ops["to_layout"] == 2


@pytest.mark.parametrize("precision", ["bfloat8", "bfloat4"])
@torch.no_grad()
def test_pointwise_convolutions_keep_a_convolutions_precision(precision):
    layers = nn.Conv2d(8, 32, 1), nn.ReLU(), nn.Conv2d(32, 256, 1), nn.GELU(), nn.Conv2d(256, 32, 1)
    model, x = nn.Sequential(*layers).bfloat16(), bf16(1, 8, 8, 8)
    run = program(model, x, precision=precision, fast_math=True)
    assert_close(run(x), model(x), 2 * BFLOAT16)
    assert run.ir("tt").count("tt.pointwise(") == 3
    assert not any(word in run.ir("tt") for word in ("LoFi", "bf4", "gelu_fast"))


@pytest.mark.parametrize("shape", [(2, 6, 9, 40), (1, 8, 16, 64), (3, 12, 8, 32)], ids=str)
def test_many_steps_that_reorder_rows_are_one_look_up(shape):
    def f(x):
        rolled = x.abs().roll((2, -3), (1, 2))[:, ::2]
        return rolled.transpose(0, 1).flatten(1, 2).neg()

    made = calls(f, bf16(*shape), tolerance=EXACT)
    assert made["embedding"] == 1 and not made.keys() & {"slice", "concat", "permute"}


def test_a_step_that_has_another_user_is_no_part_of_a_look_up():
    def f(x):
        once = x.abs().roll(1, 1)
        return once.roll((2, -3), (1, 2)).neg(), once.exp()

    assert calls(f, bf16(2, 6, 9, 32))["concat"] == 1


@torch.no_grad()
def test_layers_on_a_small_image_share_their_tiles():
    def f(norm, widen, narrow, x, gain):
        return x + gain * narrow(F.gelu(widen(norm(x))))

    model, inputs = Of(f, nn.LayerNorm(40), nn.Linear(40, 64), nn.Linear(64, 40)), (bf16(2, 7, 7, 40), bf16(40))
    run = program(model, *inputs)
    assert_close(run(*inputs), model(*inputs), BFLOAT16)
    assert "1x1x98x64xbf16" in run.ir("tt") and "reshape" not in run.report.ops


@torch.no_grad()
def test_a_result_of_vanished_arithmetic_has_memory_of_its_own():
    def f(layer, x):
        y = x.exp()
        return x * 1, layer.weight / 1, y, y - 0

    model, x = Of(f, nn.Linear(4, 3), dtype=torch.float32), torch.randn(3, 4)
    for run in (program(model, x), compiled(model)):
        tensors = (x, model.layers[0].weight, *run(x), *run(x))
        assert len({tensor.data_ptr() for tensor in tensors}) == len(tensors)
