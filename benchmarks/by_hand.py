"""BERT and ResNet-18 written directly in ttnn, to compare with. They are checked for legality only.

Each builder takes ttnn, an open device and a batch size, and gives a function that runs one inference: it uploads its
inputs, with the image channels-last and the mask ready-made, and downloads its result. The weights are zeros.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

Run = Callable[[], torch.Tensor]


def _compute_config(ttnn: Any) -> Any:
    fidelity = ttnn.MathFidelity.HiFi3
    return ttnn.WormholeComputeKernelConfig(math_fidelity=fidelity, math_approx_mode=False, fp32_dest_acc_en=True)


def _weight(ttnn: Any, device: Any, *shape: int, layout: Any = None) -> Any:
    return ttnn.zeros(shape, dtype=ttnn.bfloat16, layout=layout or ttnn.TILE_LAYOUT, device=device)


def bert_embedding(ttnn: Any, device: Any, batch: int, mask_rows: int) -> Callable[[], tuple[Any, Any]]:
    """Uploads the tokens and the mask, and gives the first layer's input and that mask."""
    length, width = 128, 768
    l1, compute = ttnn.L1_MEMORY_CONFIG, _compute_config(ttnn)
    table = _weight(ttnn, device, 30522, width, layout=ttnn.ROW_MAJOR_LAYOUT)
    positions = _weight(ttnn, device, batch, length, width)
    norm = {"weight": _weight(ttnn, device, width), "bias": _weight(ttnn, device, width), "epsilon": 1e-12}
    tokens = torch.zeros(batch, length, dtype=torch.int32)
    host_mask = torch.zeros(batch, 1, mask_rows, length).bfloat16()

    def run() -> tuple[Any, Any]:
        indices = ttnn.from_torch(tokens, dtype=ttnn.uint32, device=device, memory_config=l1)
        mask = ttnn.from_torch(host_mask, layout=ttnn.TILE_LAYOUT, device=device)
        x = ttnn.embedding(indices, table, layout=ttnn.TILE_LAYOUT, memory_config=l1)
        x = ttnn.layer_norm(x, residual_input_tensor=positions, memory_config=l1, compute_kernel_config=compute, **norm)
        return x, mask

    return run


def bert(ttnn: Any, device: Any, batch: int) -> Run:
    length, width, heads = 128, 768, 12
    l1 = ttnn.L1_MEMORY_CONFIG
    common = {"memory_config": l1, "compute_kernel_config": _compute_config(ttnn)}
    grid, gelu = device.core_grid, ttnn.UnaryWithParam(ttnn.UnaryOpType.GELU, 0.0)
    chunks = ttnn.SDPAProgramConfig(
        compute_with_storage_grid_size=(grid.x, grid.y), q_chunk_size=32, k_chunk_size=32, exp_approx_mode=False
    )

    def linear(inputs: int, outputs: int, activation: Any = None) -> Callable[[Any], Any]:
        weight, bias = _weight(ttnn, device, inputs, outputs), _weight(ttnn, device, outputs)
        return lambda x: ttnn.linear(x, weight, bias=bias, activation=activation, core_grid=grid, **common)

    def norm() -> Callable[[Any, Any], Any]:
        weight, bias = _weight(ttnn, device, width), _weight(ttnn, device, width)
        return lambda x, y: ttnn.layer_norm(
            x, residual_input_tensor=y, weight=weight, bias=bias, epsilon=1e-12, **common
        )

    def layer() -> Callable[[Any, Any], Any]:
        qkv, out = linear(width, 3 * width), linear(width, width)
        up, down = linear(width, 4 * width, gelu), linear(4 * width, width)
        first_norm, second_norm = norm(), norm()
        transformer = ttnn.transformer

        def run(x: Any, mask: Any) -> Any:
            q, k, v = transformer.split_query_key_value_and_split_heads(
                qkv(x), num_heads=heads, transpose_key=False, memory_config=l1
            )
            attended = transformer.scaled_dot_product_attention(
                q, k, v, attn_mask=mask, is_causal=False, program_config=chunks, **common
            )
            x = first_norm(out(transformer.concatenate_heads(attended, memory_config=l1)), x)
            return second_norm(down(up(x)), x)

        return run

    embedding = bert_embedding(ttnn, device, batch, mask_rows=length)
    layers = [layer() for _ in range(12)]

    def run() -> Any:
        x, mask = embedding()
        for step in layers:
            x = step(x, mask)
        return ttnn.to_torch(x)

    return run


def resnet18(ttnn: Any, device: Any, batch: int) -> Run:
    relu = ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU)
    compute = _compute_config(ttnn)
    layouts, l1 = ttnn.TensorMemoryLayout, ttnn.L1_MEMORY_CONFIG

    def conv(size: int, inputs: int, outputs: int, kernel: int, stride: int, activation: Any) -> Callable[[Any], Any]:
        """Height sharding overflows L1 in the deep layers. Each convolution keeps its input's shards if it can."""
        config = ttnn.Conv2dConfig(
            weights_dtype=ttnn.bfloat16,
            activation=activation,
            shard_layout=layouts.HEIGHT_SHARDED if outputs < 256 else layouts.BLOCK_SHARDED,
            reshard_if_not_optimal=stride > 1 and outputs >= 256,
            act_block_h_override=64 if batch > 1 else 0,
            reallocate_halo_output=False,
            config_tensors_in_dram=True,
        )
        call = {
            "in_channels": inputs,
            "out_channels": outputs,
            "batch_size": batch,
            "input_height": size,
            "input_width": size,
            "kernel_size": (kernel, kernel),
            "stride": (stride, stride),
            "padding": (kernel // 2, kernel // 2),
            "device": device,
            "conv_config": config,
            "compute_config": compute,
            "slice_config": ttnn.Conv2dL1FullSliceConfig,
        }
        weight = ttnn.from_torch(torch.zeros(outputs, inputs, kernel, kernel, dtype=torch.bfloat16))
        bias = ttnn.from_torch(torch.zeros(1, 1, 1, outputs, dtype=torch.bfloat16))

        def run(x: Any) -> Any:
            nonlocal weight, bias  # The first call prepares them, and the later ones reuse that.
            y, (weight, bias) = ttnn.conv2d(
                input_tensor=x, weight_tensor=weight, bias_tensor=bias, return_weights_and_bias=True, **call
            )
            return y

        return run

    def block(size: int, inputs: int, outputs: int) -> Callable[[Any], Any]:
        stride = outputs // inputs
        first = conv(size, inputs, outputs, 3, stride, relu)
        second = conv(size // stride, outputs, outputs, 3, 1, None)
        shortcut = conv(size, inputs, outputs, 1, stride, None) if stride > 1 else lambda x: x
        return lambda x: ttnn.add(second(first(x)), shortcut(x), activations=[relu])

    stem = conv(224, 3, 64, 7, 2, relu)
    weight, bias = _weight(ttnn, device, 512, 1000), _weight(ttnn, device, 1000)
    blocks = [block(56, 64, 64), block(56, 64, 64)]
    # Each later stage halves the size and doubles the channels.
    for size, channels in ((56, 64), (28, 128), (14, 256)):
        blocks += [block(size, channels, 2 * channels), block(size // 2, 2 * channels, 2 * channels)]
    image = torch.zeros(1, 1, batch * 224 * 224, 3, dtype=torch.bfloat16)
    pooling = {"config_tensor_in_dram": True, "reallocate_halo_output": False, "output_layout": ttnn.TILE_LAYOUT}

    def run() -> Any:
        x = stem(ttnn.from_torch(image, device=device, memory_config=l1))
        x = ttnn.max_pool2d(x, batch, 112, 112, 64, [3, 3], [2, 2], [1, 1], [1, 1], **pooling)
        for step in blocks:
            x = step(x)
        x = ttnn.mean(ttnn.reshape(ttnn.to_memory_config(x, l1), [batch, 1, 49, 512]), -2, keepdim=True)
        return ttnn.to_torch(ttnn.linear(x, weight, bias=bias, core_grid=device.core_grid, memory_config=l1))

    return run


PROGRAMS = {"bert": bert, "resnet18": resnet18}
