"""Train a compiled model in several processes: `torchrun --nproc-per-node=2 examples/train_ddp.py`.

Each process has a device of its own, and gloo averages the gradients. For comparison, the first process also trains
an eager copy on the whole batches.
"""

from __future__ import annotations

import argparse
import copy
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector

import ttc


def train(model: nn.Module, batches: Tensor, compiles_step: bool = False) -> Tensor:
    """Learn whether a point's two coordinates have the same sign, and give the trained weights as one vector."""
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    step = torch.compile(optimizer.step, backend="ttc") if compiles_step else optimizer.step
    for points in batches:
        optimizer.zero_grad()
        F.cross_entropy(model(points), (points.prod(1) > 0).long()).backward()
        step()
    return parameters_to_vector(model.parameters()).detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--to-device", action="store_true", help="keep the weights and the optimizer on the device")
    on_device = parser.parse_args().to_device
    cards, local_rank = os.environ.get("TT_VISIBLE_DEVICES"), os.environ["LOCAL_RANK"]
    # Each process would otherwise open the first card.
    os.environ["TT_VISIBLE_DEVICES"] = cards.split(",")[int(local_rank)] if cards else local_rank
    dist.init_process_group("gloo")
    rank, processes = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))
    eager_model = copy.deepcopy(model)
    batches = torch.randn(30, 32 * processes, 2)

    if on_device:
        ttc.to_device(model)
    model.compile(backend="ttc", options={"fallback": "error"})
    weights = train(DistributedDataParallel(model), batches[:, rank::processes], on_device)

    all_weights = [torch.empty_like(weights) for _ in range(processes)]
    dist.all_gather(all_weights, weights)
    if rank == 0:
        eager_weights = train(eager_model, batches)
        print(f"largest difference between the processes: {(torch.stack(all_weights) - weights).abs().max():g}")
        print(f"relative distance from eager: {(weights - eager_weights).norm() / eager_weights.norm():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
