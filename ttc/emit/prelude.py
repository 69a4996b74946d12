"""The definitions that an emitted program may need. It gets those that it mentions."""

HELPERS = {
    "replay": """
def replay(run, resident, *inputs, **flags):
    return run(*inputs, **flags)  # On a card, ttc's runtime puts a function here that records a trace.
""",
    "start_writes": """
def start_writes():
    pass  # ttc's runtime puts a function here that marks the tensors that are about to be overwritten.
""",
    "visible_prefix": """
def visible_prefix(mask, batch):
    mask = mask.reshape(-1, mask.shape[-1])
    visible, hidden = (mask, ~mask) if mask.dtype == torch.bool else (mask == 0, mask.float() <= -(2.0**80))
    last = (visible.sum(1, keepdim=True) - 1).clamp(min=0)
    is_prefix = torch.where(torch.arange(mask.shape[1]) <= last, visible, hidden).all().item()
    return last.flatten().int().expand(batch), is_prefix
""",
    "to_int32": """
def to_int32(tensor):
    narrow = tensor.to(torch.int32)
    if not torch.equal(narrow, tensor):
        raise OverflowError(
            f"the int64 value {tensor[narrow != tensor][0].item()} does not fit int32, the device's widest integer. "
            "Keep integers below 2**31, or do this step outside the compiled function"
        )
    return narrow
""",
    "to_bfloat16": """
def to_bfloat16(tensor):
    largest = torch.finfo(torch.bfloat16).max  # Masks hold float32's lowest value, which would round to -inf.
    return tensor.float().clamp(-largest, largest).where(tensor.isfinite(), tensor).bfloat16()
""",
    "to_shares": """
def to_shares(tensor, outer, units, chips):
    places = torch.arange(units + -units % chips).clamp(max=units - 1)
    return tensor.reshape(outer, units, -1)[:, places].reshape(outer, chips, -1).transpose(0, 1)
""",
    "from_shares": """
def from_shares(tensor, outer, units, chips):
    return tensor.reshape(chips, outer, -1).transpose(0, 1).reshape(outer, units + -units % chips, -1)[:, :units]
""",
    "check_indices": """
def check_indices(indices, low, high, ignored=None, offset=0):
    indices, offset = torch.as_tensor(indices).long(), int(offset)
    if not indices.numel() or all(low <= x.item() + offset < high for x in indices.aminmax()):
        return
    indices = indices + offset
    outside = (indices < low) | (indices >= high)
    if ignored is not None:
        outside &= indices != ignored
    if outside.any():
        raise IndexError(f"index {indices[outside][0].item()} is out of range; it must be in [{low}, {high})")
""",
    "require": """
def require(condition, message):
    if not condition:
        raise RuntimeError(message)
""",
    "moderate": """
def moderate(factor):
    if not (factor.abs() < 2.0**32).all():
        raise FloatingPointError("a convolution's weights or scale are too large to fold; compile with opt_level=0")
    return factor
""",
    "round_factor": """
def round_factor(weight):
    rounded = ((weight.view(torch.int32) + 0x2000) & ~0x3FFF).view(torch.float32)
    return rounded.where(weight.abs() < 2.0**127, weight)
""",
    "narrow": """
def narrow(tensor, dim, start, length):
    starts, ends = [0] * len(tensor.shape), list(tensor.shape)
    size = ends[dim]
    if not -size <= start < size or start % size + length > size:
        raise IndexError(f"index {start} is out of range for a size of {size}")
    starts[dim], ends[dim] = start % size, start % size + length
    return ttnn.slice(tensor, starts, ends, [1] * len(ends))
""",
    "take_row": """
def take_row(tensor, index):
    _, *shape = tensor.shape
    row = ttnn.slice(tensor, [index] + [0] * len(shape), [index + 1, *shape], [1] * len(tensor.shape))
    return ttnn.reshape(row, shape)
""",
    "stack_rows": """
def stack_rows(rows):
    return ttnn.concat([ttnn.reshape(row, [1, *row.shape]) for row in rows], 0)
""",
    "tensors_in": """
def tensors_in(result):
    if isinstance(result, (tuple, list)):
        return [tensor for item in result for tensor in tensors_in(item)]
    return [result] if isinstance(result, torch.Tensor) else []
""",
}
