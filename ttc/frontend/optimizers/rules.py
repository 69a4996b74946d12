"""What one step of SGD or Adam does to one parameter, as tt ops.

A rule is a function of a `Step` and of flags. It takes each number from the step by name, as an argument of the
program, so that a schedule changes no program.
"""

from __future__ import annotations

import math

from xdsl.dialects.builtin import ModuleOp, UnitAttr, f64, i64
from xdsl.dialects.func import ReturnOp
from xdsl.ir import Attribute, Block, SSAValue

from ttc.dialects import tt
from ttc.dialects.forms import Form, Role
from ttc.dialects.module import FORWARD, UPDATED, make_function
from ttc.dialects.origin import Origin
from ttc.passes.rewrite.builder import Builder


class Step(Builder):
    """Builds a function of a parameter's tensors and of numbers. Both become arguments as the rule asks for them."""

    def __init__(self, spec: tt.Spec, target: tt.Target, scratch: tt.Memory, origin: Origin) -> None:
        super().__init__(ModuleOp([]), target)
        self.source.location = origin.location
        self._spec, self._block, self.scratch = spec, Block(), scratch.value
        self.arguments: dict[str, SSAValue] = {}
        self.updates: dict[str, SSAValue] = {}
        self._one = self.full((1, 1, 1), 1.0, spec.dtype)

    def _argument(self, name: str, kind: Attribute) -> SSAValue:
        if name not in self.arguments:
            self.arguments[name] = self._block.insert_arg(kind, len(self.arguments))
        return self.arguments[name]

    def number(self, name: str) -> SSAValue:
        return self._argument(name, i64 if name == "step" else f64)

    def __getitem__(self, name: str) -> SSAValue:
        """The tensor's latest value, viewed at rank 3."""
        if name in self.updates:
            return self.updates[name]
        *batch, rows, columns = (1, 1, *self._spec.shape)
        return self.reshape(self._argument(name, tt.TensorType(self._spec)), (math.prod(batch), rows, columns))

    def plus(self, x: SSAValue, number: str, lhs: SSAValue | None = None, rhs: SSAValue | None = None) -> SSAValue:
        return self(tt.AddcmulOp, x, lhs or self._one, rhs or self._one, value=self.number(number))

    def add_to(self, name: str, number: str, lhs: SSAValue | None = None, rhs: SSAValue | None = None) -> None:
        """Add the number times the factors to a tensor. With no factor, add that share of the tensor itself."""
        x = self[name]
        self.updates[name] = self.plus(x, number, lhs or x, rhs)

    def module(self) -> ModuleOp:
        """It returns the updated tensors, in the order of `updates`."""
        self.add(ReturnOp(*[self.reshape(x, self._spec.shape) for x in self.updates.values()]))
        self._block.add_ops(self.take())
        trained = Form(Role.TRAINED).attributes
        given = [
            (trained if tt.is_ttnn(x) else {}) | ({UPDATED: UnitAttr()} if name in self.updates else {})
            for name, x in self.arguments.items()
        ]
        return ModuleOp([make_function(FORWARD, self._block, given, [trained] * len(self.updates))])


def _gradient(s: Step, maximize: bool, adds_decay: bool) -> SSAValue:
    gradient = s(tt.NegOp, s["grad"], memory_config=s.scratch) if maximize else s["grad"]
    return s.plus(gradient, "weight_decay", s["param"]) if adds_decay else gradient


def sgd(s: Step, maximize: bool, adds_decay: bool, has_momentum: bool, nesterov: bool) -> None:
    """ttnn's fused kernel takes only bfloat16, rounds as `tt.add` does, and builds a program for each rate."""
    direction = _gradient(s, maximize, adds_decay)
    if has_momentum:
        s.add_to("momentum_buffer", "momentum - 1")
        s.add_to("momentum_buffer", "1 - dampening", direction)
        direction = s.plus(direction, "momentum", s["momentum_buffer"]) if nesterov else s["momentum_buffer"]
    s.add_to("param", "-lr", direction)


def adam(s: Step, maximize: bool, adds_decay: bool, shrinks: bool, amsgrad: bool) -> None:
    """The corrections of the two averages' bias are in `step_size` and `corrected_eps`."""
    gradient = _gradient(s, maximize, adds_decay)
    s.updates["exp_avg"] = s(tt.LerpOp, s["exp_avg"], gradient, s.number("1 - beta1"))
    s.add_to("exp_avg_sq", "beta2 - 1")
    s.add_to("exp_avg_sq", "1 - beta2", gradient, gradient)
    if amsgrad:
        s.updates["max_exp_avg_sq"] = s(tt.MaximumOp, s["max_exp_avg_sq"], s["exp_avg_sq"])
    squares = s["max_exp_avg_sq" if amsgrad else "exp_avg_sq"]
    inverse = s(tt.InverseRootOp, squares, s.number("corrected_eps"), memory_config=s.scratch)
    if shrinks:
        s.add_to("param", "-lr * weight_decay")
    s.add_to("param", "-step_size", s["exp_avg"], inverse)


def fused_adam(s: Step, maximize: bool, adds_decay: bool) -> None:
    """ttnn's kernel would round each weight away from zero, so it only finds the direction.

    It gives `p - lr * decay * p - lr * adam`, which is the direction at a rate of one and a decay of one more.
    """
    tensors = s["param"], _gradient(s, maximize, adds_decay), s["exp_avg"], s["exp_avg_sq"]
    numbers = map(s.number, ("coarse_beta1", "coarse_beta2", "eps", "1 + decoupled_decay", "step"))
    kernel = s.op(tt.AdamWOp, *tensors, 1.0, *numbers, memory_config=s.scratch)
    direction, s.updates["exp_avg"], s.updates["exp_avg_sq"] = kernel.results
    s.add_to("param", "lr", direction)
