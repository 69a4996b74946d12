"""The aten ops that are known not to fail, whatever their tensors hold. Any other may, such as a look-up by index.

Shapes and literal arguments are no concern here, since tracing has already checked them.
"""

from __future__ import annotations

from collections.abc import Set

from ttc.dialects.call import CallOp
from ttc.dialects.tensors import dtype_of, is_float, is_number

_SAFE_TAGS = {"pointwise", "reduction"}
_SAFE_OPS = {
    *("arange", "empty", "empty_strided", "eye", "full", "full_like", "linspace", "scalar_tensor"),
    *("ones", "ones_like", "zeros", "zeros_like", "fill", "copy", "_to_copy", "lift_fresh_copy"),
    *("view_copy", "_unsafe_view", "im2col", "col2im", "hardswish"),
    *("cat", "constant_pad_nd", "flip", "repeat", "roll", "tril", "triu", "select_scatter", "slice_scatter"),
    *("addmm", "baddbmm", "bmm", "linear", "matmul", "mm", "convolution", "scaled_dot_product_attention"),
    *("cumprod", "cumsum", "sort", "topk", "_log_softmax", "_softmax"),
    *("group_norm", "layer_norm", "rms_norm", "native_group_norm", "native_layer_norm", "_weight_norm_interface"),
    *("_native_batch_norm_legit_no_training", "_scaled_dot_product_flash_attention_for_cpu"),
    *("avg_pool2d", "avg_pool3d", "max_pool2d", "max_pool2d_with_indices", "max_pool3d_with_indices"),
    *("_adaptive_avg_pool2d", "_adaptive_avg_pool3d", "adaptive_max_pool2d", "adaptive_max_pool3d"),
    *("upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"),
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "_upsample_lanczos2d_aa"),
    *(f"{kind}{dims}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for dims in (1, 2, 3)),
    # The gradient of a max pooling is not among these, since it takes indices.
    *("convolution_backward", "_softmax_backward_data", "avg_pool2d_backward", "_adaptive_avg_pool2d_backward"),
}
# An integer division by zero is an error. These are all the safe ops above that divide.
_DIVISIONS = {"div", "divide", "floor_divide", "fmod", "remainder"}


def never_fails(op: CallOp, tags: Set[str]) -> bool:
    name = op.name.split(".")[1]
    if any(map(is_number, op.operands)):  # A Python number can be out of range, as an index or for the tensor's dtype.
        return False
    if name in _DIVISIONS:
        return is_float(dtype_of(op.results[0]))
    if "view" in tags:
        return len(op.operands) == 1  # A second tensor can hold the bounds.
    return name in _SAFE_OPS or not _SAFE_TAGS.isdisjoint(tags)
