"""The benchmark models: bfloat16, in eval mode, with seeded random weights and a batch of one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from benchmarks import networks

Workload = tuple[nn.Module, tuple[torch.Tensor, ...]]


class FirstOutput(nn.Module):
    """Calls a model of transformers or diffusers by keyword, and gives its first output."""

    def __init__(self, model: nn.Module, *keywords: str) -> None:
        super().__init__()
        self.model, self.keywords = model, keywords

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.keywords, inputs, strict=True)), return_dict=False)[0]


@torch.no_grad()
def vary_batch_norms(model: nn.Module) -> nn.Module:
    """A fresh batch norm is the identity, so losing one would go unseen."""
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            norm.get_buffer("running_mean").normal_(0, 0.1)
            norm.get_buffer("running_var").uniform_(0.5, 1.5)
            if norm.affine:
                norm.weight.uniform_(0.75, 1.25)
                norm.bias.normal_(0, 0.1)
    return model.eval()


def image(size: int = 224) -> torch.Tensor:
    """Broad patches of colour: a network gives much the same output for any white noise."""
    patches: torch.Tensor = nn.functional.interpolate(torch.randn(1, 3, 4, 4), size, mode="bilinear")
    return patches + torch.randn(1, 3, 1, 1) + 0.1 * torch.randn(1, 3, size, size)


def _vision(name: str) -> Workload:
    import torchvision

    return vary_batch_norms(torchvision.models.get_model(name)), (image(),)


def _text(model: nn.Module) -> Workload:
    tokens = torch.randint(1000, (1, 128))
    return FirstOutput(model, "input_ids", "attention_mask"), (tokens, torch.ones_like(tokens))


def _bert() -> Workload:
    from transformers import BertConfig, BertModel

    return _text(BertModel(BertConfig(), add_pooling_layer=False))


def _distilgpt2() -> Workload:
    from transformers import GPT2Config, GPT2LMHeadModel

    return _text(GPT2LMHeadModel(GPT2Config(n_layer=6, use_cache=False)))


def _vit() -> Workload:
    from transformers import ViTConfig, ViTForImageClassification

    return FirstOutput(ViTForImageClassification(ViTConfig.from_dict({"num_labels": 1000})), "pixel_values"), (image(),)


def diffusion_unet(widths: tuple[int, int], context: int) -> nn.Module:
    """Stable Diffusion's, with two levels of one layer each. It takes latents, time steps and a text's embedding."""
    from diffusers import UNet2DConditionModel

    blocks = {
        "down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "CrossAttnUpBlock2D"),
    }
    model: Any = UNet2DConditionModel(
        block_out_channels=widths, layers_per_block=1, cross_attention_dim=context, **blocks
    )
    return FirstOutput(model, "sample", "timestep", "encoder_hidden_states")


def diffusion_decoder(widths: tuple[int, ...]) -> nn.Module:
    """Stable Diffusion's, from latents to an image. Each width after the first doubles its sides."""
    from diffusers import AutoencoderKL

    down, up = ("DownEncoderBlock2D",) * len(widths), ("UpDecoderBlock2D",) * len(widths)
    model: Any = AutoencoderKL(block_out_channels=widths, layers_per_block=2, down_block_types=down, up_block_types=up)
    decoder: nn.Module = model.decoder
    return decoder


def _sd_unet() -> Workload:
    return diffusion_unet((320, 640), 768), (torch.randn(1, 4, 64, 64), torch.tensor([500]), torch.randn(1, 77, 768))


def _wav2vec2_features() -> Workload:
    """Five seconds of sound."""
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    return Wav2Vec2Model(Wav2Vec2Config(num_hidden_layers=1)).feature_extractor, (torch.randn(1, 80_000),)


# These are measured at several batch sizes, and on meshes.
BATCHED: dict[str, Callable[[], Workload]] = {
    "resnet18": lambda: _vision("resnet18"),
    "resnet50": lambda: _vision("resnet50"),
    "bert": _bert,
    "distilgpt2": _distilgpt2,
    "vit": _vit,
}
WORKLOADS: dict[str, Callable[[], Workload]] = {
    **BATCHED,
    "mobilenet_v2": lambda: _vision("mobilenet_v2"),
    "swin_t": lambda: _vision("swin_t"),
    "detector": lambda: (vary_batch_norms(networks.Detector()), (image(640),)),
    "unet": lambda: (vary_batch_norms(networks.UNet()), (image(256),)),
    "sd_unet": _sd_unet,
    "sd_decoder": lambda: (diffusion_decoder((128, 256, 512, 512)), (torch.randn(1, 4, 32, 32),)),
    "wav2vec2_features": _wav2vec2_features,
}


def load(name: str, batch: int = 1) -> Workload:
    torch.manual_seed(0)
    model, inputs = WORKLOADS[name]()
    inputs = tuple(torch.cat([x] * batch) for x in inputs)
    return model.bfloat16().eval(), tuple(x.bfloat16() if x.is_floating_point() else x for x in inputs)


_LLAMA_SIZES = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "tie_word_embeddings")
LLAMAS = {
    "Llama-3.2-1B": (16, 2048, 8192, 32, True),
    "Llama-3.2-3B": (28, 3072, 8192, 24, True),
    "Llama-3.1-8B": (32, 4096, 14336, 32, False),
}


def unfilled_llama(name: str, **changes: Any) -> Any:
    """A model of that shape in bfloat16. Its weights are never written, and so take no memory."""
    from transformers import AutoModelForCausalLM, LlamaConfig

    shared = {"vocab_size": 128256, "num_key_value_heads": 8, "max_position_embeddings": 131072, "eos_token_id": None}
    config = LlamaConfig.from_dict(shared | dict(zip(_LLAMA_SIZES, LLAMAS[name], strict=True)) | changes)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return model.to_empty(device="cpu").eval()
