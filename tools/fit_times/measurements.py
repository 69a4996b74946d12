"""Reads the published times, each as a row that the model can predict."""

from __future__ import annotations

import csv
import json
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ttc.dialects import tt
from ttc.dialects.tensors import ceil_div, divisors
from ttc.dialects.tt.timing import streams, windows
from ttc.dialects.tt.timing.products import Blocking, Product, product_time, tile_product_time
from ttc.dialects.tt.timing.rates import function_time

Fields = dict[str, str]

_PASSES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
_DTYPES = {"BFLOAT16": tt.DType.BF16, "BFLOAT8_B": tt.DType.BF8, "UINT16": tt.DType.BF16}
_WORK: dict[str, streams.Work] = {
    r"(Binary|Unary)(Ng)?|Typecast": "elementwise",
    r"(?i:nlp)?(Create(QKV)?|Concat)Heads(Segformer)?": "heads",
    r"Tilize(WithValPadding)?|Untilize(WithUnpadding)?": "layout",
    r"Transpose|Reshape(View)?|Slice|Pad": "shuffle",
}
# Each profile, with the ops that are taken from it. In 2024 many of the kernels that move data used one core.
_PROFILES = {
    "wormhole": {
        "tt-perf-report/wh_clip_encoder_2.csv": "",
        "ttnn-visualizer/ops_perf_results_2025_02_16_18_11_10.csv": "",
        "ttnn-visualizer/ops_perf_results_SEG_ENCODER_2024_10_04_01_36_08.csv": "Conv",
    },
    "blackhole": {"tt-perf-report/bh_64_clip_encoder_1.csv": "", "tt-perf-report/bh_p100_dlv3.csv": ""},
}
_BOARDS = {"wormhole": "n150", "blackhole": "p100a"}
_ACTIVATIONS = ("cos", "erf", "exp", "gelu", "hardswish", "log", "mish", "rsqrt", "sigmoid", "silu", "sqrt", "tanh")


class Row(NamedTuple):
    kind: str
    size: Hashable  # The rows of one kind and size are held out together.
    predict: Callable[[], float]
    measured: float


def _table(path: Path) -> list[Fields]:
    csv.field_size_limit(2**30)
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _matrix(rows: int, columns: int, dtype: tt.DType, memory: tt.Memory) -> tt.Spec:
    return tt.Spec((rows, columns), dtype, memory=memory)


def _gemm(kind: str, row: Fields, memory: tt.Memory, blocking: Blocking) -> Row:
    m, k, n = (int(row[name]) for name in "mkn")
    dtype = tt.DType(row["dtype"])
    tensors = _matrix(m, k, dtype, memory), _matrix(k, n, dtype, tt.Memory.DRAM), _matrix(m, n, dtype, memory)
    product = Product(*tensors, _PASSES[row["fidelity"]], has_bias=False, activation=0, sums=tt.DType.BF16)
    return Row(kind, (m, k, n), partial(product_time, product, blocking, tt.TARGETS["wormhole"]), float(row["ns"]))


def tuned_products(data: Path) -> Iterator[Row]:
    for row in _table(data / "transcribed/gemm_n150_tuned.csv"):
        is_sharded, splits = row["sharded"] == "1", int(row["out_blocks"])
        rows, inner, columns = (ceil_div(int(row[name]), 8 * tt.TILE_SIZE) for name in "mkn")
        block = rows // splits, columns // splits, inner // int(row["in0_block_w_div"])
        heights = [1] if is_sharded else divisors(block[0])
        subblocks = ((h, w) for h in heights for w in divisors(block[1]) if h * w <= 8)
        blocking = Blocking("both", (rows, columns), block, max(subblocks, key=lambda x: (x[0] * x[1], -sum(x))))
        yield _gemm("products, tuned", row, tt.Memory.L1_BLOCK_SHARDED if is_sharded else tt.Memory.DRAM, blocking)


def default_products(data: Path) -> Iterator[Row]:
    """With the blockings that ttnn chooses today, which may not be those that were measured."""
    names = "transcribed/gemm_n150_default.csv", "derived/gemm_n150_default_blocking.csv"
    for row, chosen in zip(*(_table(data / name) for name in names), strict=True):
        size = {name: int(value) for name, value in chosen.items() if value.isdigit()}
        tall, wide = (
            ceil_div(int(row[x]) // tt.TILE_SIZE, size[cores]) for x, cores in (("m", "rows"), ("n", "columns"))
        )
        per_core = ceil_div(tall, size["h"]) * size["h"], ceil_div(wide, size["w"]) * size["w"]
        blocking = Blocking("both", per_core, (size["h"], size["w"], size["kb"]), (size["sub_h"], size["sub_w"]))
        yield _gemm("products, ttnn's own blocking", row, tt.Memory.DRAM, blocking)


def decoding_products(data: Path) -> Iterator[Row]:
    """One row of tiles times a bfloat8 weight, on Blackhole."""
    for row in _table(data / "tt-mlir/dtype_w_cores_matrix.csv"):
        if (row["kernel"], row["dtype"]) == ("mcast", "bfp8"):
            k, n, cores, depth = (int(row[name]) for name in ("K", "N", "cores", "in0_block_w"))
            x, y = (_matrix(tt.TILE_SIZE, width, tt.DType.BF16, tt.Memory.L1) for width in (k, n))
            product = Product(x, _matrix(k, n, tt.DType.BF8, tt.Memory.DRAM), y, 1, has_bias=False, activation=0)
            width = ceil_div(y.tiles[1], cores)
            blocking = Blocking("lhs", (1, width), (1, width, depth), (1, max(x for x in divisors(width) if x <= 8)))
            predict = partial(product_time, product, blocking, tt.TARGETS["blackhole"])
            yield Row("products, decoding", (cores, depth), predict, float(row["us"]) * 1e3)


def banked_products(data: Path) -> Iterator[Row]:
    """The same with the weight sharded over DRAM. At two passes, the arithmetic is the limit."""
    target = tt.TARGETS["blackhole"]
    for row in _table(data / "tt-mlir/fidelity_sweep.csv"):
        if row["dtype"] == "bfp8":
            k, n, depth = (int(row[name]) for name in ("K", "N", "in0_block_w"))
            x, y = (tt.along_a_row(_matrix(tt.TILE_SIZE, size, tt.DType.BF16, tt.Memory.L1), 8) for size in (k, n))
            weight = tt.over_banks(_matrix(k, n, tt.DType.BF8, tt.Memory.DRAM), target.banks)
            width = ceil_div(y.tiles[1], target.banks)
            blocking = Blocking("lhs", (1, width), (1, width, depth), (1, min(width, 8)))
            for passes, column in ((1, "lofi_us"), (2, "hifi2_us")):
                predict = partial(product_time, Product(x, weight, y, passes, False, 0), blocking, target)
                yield Row("products, weights over banks", (k, n), predict, float(row[column]) * 1e3)


def _tensors(row: Fields, side: str) -> Iterator[tt.Spec]:
    for index in range(3):
        values = [value for column, value in row.items() if column.startswith(f"{side}_{index}_")]
        if values and values[0]:
            *sizes, layout, dtype, memory = values[:7]
            shape = tuple(int(re.findall(r"\d+", size)[-1]) for size in sizes)  # "32[19]" is 19, padded.
            spec = tt.Spec(shape, _DTYPES.get(dtype, tt.DType.F32), tt.Layout(layout.lower()))
            if "DRAM" not in memory:
                scheme, cores = re.search("HEIGHT|WIDTH|BLOCK", memory), int(row["CORE COUNT"])
                shards = tt.Shards(1, cores, ceil_div(spec.tiles[0], cores), spec.tiles[1])  # Only the count is known.
                spec = spec.at(tt.Place(tt.SHARDED[scheme[0].lower()], shards) if scheme else tt.IN_L1)
            yield spec


def _convolution(row: Fields, image: tt.Spec, weight: tt.Spec, target: tt.Target) -> Callable[[], float]:
    def number(name: str) -> int:
        return int(re.findall(name + r"\w*=(\d+)", row["ATTRIBUTES"])[0])

    unit = 1 if "matrix_height_ntiles" in row["ATTRIBUTES"] else tt.TILE_SIZE
    height, width = (ceil_div(number(f"per_core_out_matrix_{side}"), unit) for side in ("height", "width"))
    subblock, passes = (number("out_subblock_h"), number("out_subblock_w")), _PASSES[row["MATH FIDELITY"]]
    each = partial(tile_product_time, image.dtype, weight.dtype, subblock, passes, target)
    scheme = "height" if image.memory == tt.Memory.L1_HEIGHT_SHARDED else "block"
    return lambda: windows.kernel_time((height, weight.tiles[0], width), each(), weight.dtype, scheme, target)


def _modelled(row: Fields, name: str, target: tt.Target) -> tuple[str, Callable[[], float]] | None:
    operands, results = list(_tensors(row, "INPUT")), list(_tensors(row, "OUTPUT"))
    if not operands or not results:
        return None
    if "Conv" in name:
        return "convolution", _convolution(row, operands[0], operands[1], target)
    if name == "Halo":
        return "halo", partial(windows.halo_time, operands[0], target)
    if name == "LayerNorm":
        return "norm", partial(streams.norm_time, (*operands, *results), target)
    if re.fullmatch("InterleavedToSharded|ShardedToInterleaved|Reshard|Move", name):
        return "moves", partial(streams.move_time, operands[0], results[0], target)
    work = next((work for pattern, work in _WORK.items() if re.fullmatch(pattern, name)), None)
    tensors = (*results, *operands) if "ConcatHeads" in name else (*operands, *results)
    return work and (work, partial(streams.stream_time, work, tensors, target))


def profiled(data: Path, chip: str) -> Iterator[Row]:
    """Repeats of one op count once, at their median."""
    for file, wanted in _PROFILES[chip].items():
        target = replace(tt.TARGETS[chip], grid=(8, 8)) if "bh_64" in file else tt.TARGETS[chip]
        repeats: dict[Hashable, list[Fields]] = defaultdict(list)
        for row in _table(data / file):
            is_plain = row["OP TYPE"] == "tt_dnn_device" and not re.search("GELU|ERF", row["ATTRIBUTES"])
            if is_plain and row["DEVICE KERNEL DURATION [ns]"] and wanted in row["OP CODE"]:
                repeats[row["OP CODE"], *_tensors(row, "INPUT"), *_tensors(row, "OUTPUT")].append(row)
        for rows in repeats.values():
            name = re.sub("(Device)?Operation", "", rows[0]["OP CODE"])
            if "visualizer" in file and name == "Binary":
                del rows[2:]  # These profiles list the later stages with the first one's shapes.
            if found := _modelled(rows[0], name, target):
                time = statistics.median(float(row["DEVICE KERNEL DURATION [ns]"]) for row in rows)
                yield Row(found[0], next(_tensors(rows[0], "INPUT")).tiles, found[1], time)


def dashboard(data: Path, chip: str, size: str) -> dict[str, float]:
    """The time of each function in DRAM, on one tile if `size` is "small" and on 1,024 if it is "large"."""
    text = (data / f"ttnn-performance-dashboard/latest_{_BOARDS[chip]}_{size}.json").read_bytes()
    return {result["operation_name"]: result["average_duration_ns"] for result in json.loads(text)["results"]}


def plain_elementwise(data: Path, chip: str) -> Iterator[Row]:
    for size, side in (("small", 32), ("large", 1024)):
        x, times = _matrix(side, side, tt.DType.BF16, tt.Memory.DRAM), dashboard(data, chip, size)
        for name, count in (("relu", 2), ("add", 3)):
            predict = partial(streams.stream_time, "elementwise", [x] * count, tt.TARGETS[chip])
            yield Row("elementwise", side, predict, times[name])
    if chip == "wormhole":  # The one sharded sum to be had.
        x = tt.Spec((2048, 768), tt.DType.BF16, memory=tt.Memory.L1_BLOCK_SHARDED, shards=tt.Shards(6, 8, 8, 4))
        published = {row["op"]: row["us"] for row in _table(data / "transcribed/modernbert_n300_b8s256.csv")}
        predict = partial(streams.stream_time, "elementwise", [x] * 3, tt.TARGETS[chip])
        yield Row("elementwise", "sharded", predict, float(published["add_sharded"]) * 1e3)


def activations(data: Path, chip: str) -> Iterator[Row]:
    x = _matrix(1024, 1024, tt.DType.BF16, tt.Memory.DRAM)
    times, target = dashboard(data, chip, "large"), tt.TARGETS[chip]

    def predict(name: str) -> float:
        return streams.stream_time("elementwise", [x, x], target, function_time([name], target))

    return (Row("activations", name, partial(predict, name), times[name]) for name in _ACTIVATIONS)
