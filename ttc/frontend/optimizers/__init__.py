"""`torch.compile(optimizer.step, backend="ttc")` for SGD, Adam and AdamW, whose parameters are on the device.

Dynamo would trace the update of each parameter, and again whenever a schedule changes a number. So ttc stands in for
the two functions that these optimizers call with a group's tensors. All else stays PyTorch's: hooks, closures and the
state. Any other optimizer is traced, like any function.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import torch

from ttc.capture.patches import replace_optimizer_function
from ttc.dialects import tt
from ttc.frontend.backend import backend, parse_options
from ttc.frontend.optimizers import programs, rules
from ttc.runtime.device_tensor import stays_on_device
from ttc.runtime.devices import open_device
from ttc.runtime.interrupts import INTERRUPTS
from ttc.runtime.lock import LOCK
from ttc.runtime.modules import as_parameter, move_state

Work = Iterator[tuple[programs.Rule, dict[str, Any]]]  # For each parameter, a rule and what it is given.

_BETA_GRID = 2**-10  # The fused kernel reads no finer betas.
_BETA_ERROR = 0.025  # By how much of itself that may change `1 - beta`.


def _sgd(params: Any, grads: Any, buffers: Any, *, lr: float, momentum: float, **group: Any) -> Work:
    rule = rules.sgd, group["maximize"], group["weight_decay"] != 0, momentum != 0, group["nesterov"]
    numbers = {"-lr": -float(lr), "momentum": momentum, "momentum - 1": momentum - 1.0}
    numbers["weight_decay"] = float(group["weight_decay"])
    for index, (param, grad) in enumerate(zip(params, grads, strict=True)):
        given = numbers | {"param": param, "grad": grad}
        if momentum != 0:
            is_first = buffers[index] is None
            buffers[index] = move_state(torch.zeros_like(param) if is_first else buffers[index])
            given |= {"momentum_buffer": buffers[index], "1 - dampening": 1.0 if is_first else 1.0 - group["dampening"]}
        yield rule, given


def _adam(params: Any, grads: Any, averages: Any, squares: Any, maxima: Any, steps: Any, **group: Any) -> Work:
    lr, beta1, beta2, eps, decay = (float(group[name]) for name in ("lr", "beta1", "beta2", "eps", "weight_decay"))
    decoupled = decay if group.get("decoupled_weight_decay") else 0.0
    coarse = {f"coarse_beta{n}": round(beta / _BETA_GRID) * _BETA_GRID for n, beta in ((1, beta1), (2, beta2))}
    fits = all(
        abs(x - beta) <= _BETA_ERROR * (1 - beta) for x, beta in zip(coarse.values(), (beta1, beta2), strict=True)
    )
    flags = group["maximize"], decay != decoupled
    numbers = coarse | {"lr": lr, "eps": eps, "weight_decay": decay, "1 + decoupled_decay": 1 + decoupled}
    numbers |= {"1 - beta1": 1 - beta1, "beta2 - 1": beta2 - 1, "1 - beta2": 1 - beta2}
    numbers["-lr * weight_decay"] = -lr * decay
    for index, param in enumerate(params):
        step = int(steps[index]) + 1
        root = math.sqrt(1 - beta2**step)
        given: dict[str, Any] = numbers | {
            "step": step,
            "-step_size": -lr * root / (1 - beta1**step),
            "corrected_eps": eps * root,
        }
        state = {"exp_avg": averages, "exp_avg_sq": squares} | ({"max_exp_avg_sq": maxima} if group["amsgrad"] else {})
        given |= {"param": param, "grad": grads[index]} | {name: move_state(x[index]) for name, x in state.items()}
        is_fused = fits and param.dtype == torch.bfloat16 and not group["amsgrad"]
        yield (rules.fused_adam, *flags) if is_fused else (rules.adam, *flags, decoupled != 0, group["amsgrad"]), given
        steps[index].add_(1)  # Only once the update has been made.


def _is_covered(params: Any, grads: Any, *_: Any, **group: Any) -> bool:
    """Whether the rules cover this call. If not, Dynamo traces PyTorch's function."""
    if group.get("differentiable") or any(group.get(name) is not None for name in ("grad_scale", "found_inf")):
        return False
    are_held = all(stays_on_device(x) and x.form().role.is_parameter and x.dtype in programs.DTYPES for x in params)
    return are_held and all(x.numel() and x.layout == torch.strided for x in grads)


def _stand_in(work: Callable[..., Work]) -> Callable[[Mapping[str, Any], Any, Any], bool]:
    def step(settings: Mapping[str, Any], args: Any, kwargs: Any) -> bool:
        """Gives whether it has made the step."""
        if not _is_covered(*args, **kwargs):
            return False
        options = parse_options(**settings)
        with LOCK, INTERRUPTS:
            device = open_device(options.device, options.target, options.chips)
            if device.target.name in tt.AddcmulOp.missing_on:
                return False
            l1_in_use = device.l1_in_use()
            for rule, given in work(*args, **kwargs):
                if not stays_on_device(grad := given["grad"]) or grad.form() != given["param"].form(is_updated=True):
                    given["grad"] = as_parameter(grad)
                programs.run(rule, given, device, options, l1_in_use)
        return True

    return step


@cache
def install() -> None:
    replace_optimizer_function("sgd", backend, _stand_in(_sgd))
    replace_optimizer_function("adam", backend, _stand_in(_adam))
