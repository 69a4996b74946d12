"""A Hugging Face cache whose tensors stay on the device, and whose layers share one length.

Dynamo traces these methods into the model's graph, so they are plain Python on tensors.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Hashable
from typing import Any, cast

import torch
from transformers.cache_utils import Cache, LinearAttentionLayer, StaticCache, StaticLayer

from ttc.errors import TtcError
from ttc.frontend.huggingface.history import History
from ttc.runtime.device_tensor import DeviceTensor


class Length:
    """The number of tokens in a cache: one tensor on the host, which the first layer of each step advances."""

    def __init__(self, layers: int, limit: int | None, is_recurrent: bool) -> None:
        self.layers, self.limit, self.is_recurrent = layers, limit, is_recurrent
        self.value, self.history = torch.tensor(0), History()
        self._start: Any = None  # During a step, the value before it.
        self._behind: list[int] = []  # The layers that have not yet taken that step.

    def seen_by(self, layer: int) -> Any:
        return self._start if layer in self._behind else self.value

    def advance(self, layer: int, count: int) -> Any:
        """Let `layer` take `count` tokens, and give the position of the first."""
        if layer not in self._behind:
            self._start, self._behind = self.value.clone(), list(range(self.layers))
            self.value.add_(count)
        start = self._start
        self._behind = [other for other in self._behind if other != layer]
        if not self._behind:
            self._start = None  # Or it would be a result of the graph.
        return start

    def set(self, value: int) -> None:
        self.value.fill_(value)
        self._start, self._behind = None, []

    def crop(self, tokens_to_remove: int) -> None:
        if self.is_recurrent:
            rule = "a recurrent state on the device cannot go back to an earlier token"
            raise TtcError(f"{rule}, as crop() and assisted generation need. Start again with a new cache")
        if tokens_to_remove > 0:
            raise TtcError(f"crop() takes minus the number of tokens to remove, not {tokens_to_remove}")
        self.set(max(int(self.value + tokens_to_remove), 0))

    def require_room(self, count: int) -> None:
        held = int(self.value)
        if self.limit is not None and held + count > self.limit:
            raise TtcError(
                f"the cache has room for {self.limit} tokens, and cannot take {count} more after the {held} that it "
                "holds. Raise max_cache_len, or shorten the prompt or max_new_tokens"
            )


class DeviceLayer:
    """A layer's `ttc.to_device` tensors. Their first dimension is the batch."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        self._tensors, self.batch_size = tensors, len(tensors[0])
        self.dtype, self.device = tensors[0].dtype, tensors[0].device
        self._order: torch.Tensor | None = None

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        """Only note the order. The next step applies it, inside its graph and so on the device."""
        self._order = beam_idx.long() if self._order is None else self._order[beam_idx]

    def batch_select_indices(self, indices: object) -> None:
        rule = "a cache on the device keeps its batch size, so it cannot drop or repeat sequences"
        raise TtcError(f"{rule}. Start the new batch with a new cache; reorder_cache() can rearrange this one")

    batch_repeat_interleave = batch_select_indices

    def tensors(self) -> list[torch.Tensor]:
        if self._order is not None:
            for tensor in self._tensors:
                tensor.copy_(tensor.index_select(0, self._order))
            self._order = None
        return self._tensors

    def rewind(self) -> None:
        """Forget all tokens. What no later step reads may stay, which saves an upload."""
        self._order = None

    def reset(self) -> None:
        self.rewind()
        for tensor in self._tensors:
            tensor.zero_()

    def is_rewritten_by_a_step(self) -> bool:
        """Whether the next step changes what this holds. One that only adds rows is undone by the length alone."""
        return self._order is not None

    def give_up(self) -> None:
        """Make the tensors unreadable until they are overwritten whole."""
        for tensor in self._tensors:
            cast(DeviceTensor, tensor).give_up()

    def __deepcopy__(self, memo: dict[int, Any]) -> DeviceLayer:
        double = memo[id(self)] = copy.copy(self)
        with torch.inference_mode(False):  # Only such tensors can be written in every mode.
            vars(double).update(copy.deepcopy(vars(self), memo))
        return double

    def describe(self) -> Hashable:
        """What a graph that uses this layer depends on."""
        return self._tensors[0].shape, self.dtype, self._order is None


class CountingLayer(DeviceLayer):
    """A layer that takes in tokens. It is the one at `index` of those that share `length`."""

    def __init__(self, tensors: list[torch.Tensor], length: Length, index: int) -> None:
        super().__init__(tensors)
        self.length, self.index = length, index

    def get_seq_length(self) -> Any:
        return self.length.seen_by(self.index).clone()

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        super().reorder_cache(beam_idx)
        if self.index == 0:
            self.length.history.reorder(beam_idx)

    def rewind(self) -> None:
        super().rewind()
        self.length.set(0)


def _tensor_at(index: int) -> Any:
    return property(lambda layer: layer.tensors()[index], lambda layer, x: operator.setitem(layer.tensors(), index, x))


class KeysAndValues(DeviceLayer, StaticLayer):
    """Keys and values of shape [batch, heads, capacity, size]."""

    is_initialized = True
    keys, values = _tensor_at(0), _tensor_at(1)

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        super().__init__(tensors)
        _, self.num_heads, self.max_cache_len, self.k_head_dim = tensors[0].shape
        self.v_head_dim = tensors[1].shape[-1]


class AttentionLayer(CountingLayer, KeysAndValues):
    """Each token has the row of its position. That goes for a sliding window too, which is then only a mask."""

    cumulative_length = property(lambda self: self.length.seen_by(self.index))

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        count = key_states.shape[-2]
        positions = torch.arange(count) + self.length.advance(self.index, count)
        keys, values = self.tensors()
        keys.index_copy_(2, positions, key_states)
        values.index_copy_(2, positions, value_states)
        return keys, values

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        if not torch.compiler.is_compiling():  # generate() makes each step's mask on the host, before the step.
            self.length.require_room(int(query_length))
        return self.max_cache_len, 0

    def crop(self, tokens_to_remove: int) -> None:
        if self.index == 0:  # A cache crops each of its layers, and the first does it for all.
            self.length.crop(tokens_to_remove)


class CrossAttentionLayer(KeysAndValues):
    """The keys and values of the encoder's output. The first step fills them."""

    is_filled = False

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        self.is_filled, self._order = True, None
        self.keys.copy_(key_states)
        self.values.copy_(value_states)
        return key_states, value_states

    def get_seq_length(self) -> int:
        return self.max_cache_len if self.is_filled else 0

    def rewind(self) -> None:
        super().rewind()
        self.is_filled = False

    def describe(self) -> Hashable:
        return super().describe(), self.is_filled


class RecurrentLayer(CountingLayer, LinearAttentionLayer):  # type: ignore[misc]
    """The last inputs of each convolution, then each recurrent state. Zeros stand for an empty past."""

    is_croppable = record_past = False

    def __init__(self, tensors: list[torch.Tensor], length: Length, index: int, convolutions: int) -> None:
        super().__init__(tensors, length, index)
        self._convolutions = convolutions
        self.number_of_states = max(convolutions, len(tensors) - convolutions)
        self.has_previous_state = dict.fromkeys(range(self.number_of_states), True)

    def _by_number(self, states: list[torch.Tensor]) -> dict[int, torch.Tensor | None]:
        return dict.fromkeys(range(self.number_of_states)) | dict(enumerate(states))

    conv_states = property(lambda self: self._by_number(self.tensors()[: self._convolutions]))
    recurrent_states = property(lambda self: self._by_number(self.tensors()[self._convolutions :]))

    def increase_count(self, state_idx: int, count: int = 1) -> None:
        if state_idx == 0:
            self.length.advance(self.index, count)

    def update_conv_state(self, conv_states: torch.Tensor, state_idx: int = 0, *args: Any, **kwargs: Any) -> Any:
        self.increase_count(state_idx, conv_states.shape[-1])
        state = self.tensors()[state_idx]
        inputs = torch.cat([state, conv_states], -1)
        state.copy_(inputs[..., -state.shape[-1] :])
        return inputs

    def update_recurrent_state(self, recurrent_states: Any, state_idx: int = 0, **kwargs: Any) -> torch.Tensor:
        return self.tensors()[self._convolutions + state_idx].copy_(recurrent_states)

    def rewind(self) -> None:
        super().rewind()
        for tensor in self._tensors:
            tensor.zero_()

    def is_rewritten_by_a_step(self) -> bool:
        return True

    def crop(self, tokens_to_remove: int) -> None:
        self.length.crop(tokens_to_remove)

    def activate_past_recording(self, *args: Any, **kwargs: Any) -> None:
        self.length.crop(0)


class DeviceCache(StaticCache):
    def __init__(self, layers: list[Any]) -> None:
        Cache.__init__(self, layers=layers)
