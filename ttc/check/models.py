"""Finds the model that the command line names: `FILE.py:build`, `FILE.pt2` or `hf:MODEL`."""

from __future__ import annotations

import importlib.util
import sys
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from ttc.capture.export import Inputs
from ttc.errors import TtcError
from ttc.frontend.examples import read_examples

Case = tuple[Callable[..., Any], Inputs]  # A model and its inputs.

_TEXT = "The river rose all night, and by morning the old stone bridge was the only way into town. "


def from_file(name: str) -> Case:
    """Import the file of `FILE.py:FUNCTION`, and call that function, which by default is `build`."""
    file, colon, function = name.rpartition(":")
    if not (colon and function.isidentifier()):
        file, function = name, "build"
    path = Path(file)
    if not path.is_file() or path.suffix != ".py":
        raise TtcError(f"{path} is no Python file. Name the model as FILE.py:build, FILE.pt2, FILE.mlir or hf:MODEL")
    sys.path[:0] = [str(path.resolve().parent), ""]
    spec = importlib.util.spec_from_file_location("_ttc_checked_model", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(build := getattr(module, function, None)):
        raise TtcError(f"{path} has no function {function}. Write one that returns (model, inputs)")
    match build():
        case (model, tuple() | list() as inputs) if callable(model):
            return model, Inputs(tuple(inputs), {})
        case (model, tuple() | list() as inputs, Mapping() as kwargs) if callable(model):
            return model, Inputs(tuple(inputs), dict(kwargs))
        case (model, torch.Tensor() as only) if callable(model):
            return model, Inputs((only,), {})
        case other:
            raise TtcError(
                f"{function}() must return (model, inputs), as in (model, (x,)), not this {type(other).__name__}"
            )


def from_export(name: str) -> Case:
    """Load what `torch.export.save` wrote, with the examples that it holds."""
    if not Path(name).is_file():
        raise TtcError(f"cannot read {name}: there is no such file")
    if not zipfile.is_zipfile(name):
        raise TtcError(f"{name} is no whole archive. Write it with torch.export.save")
    with open(name, "rb") as file:
        try:
            exported = torch.export.load(file)
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            advice = "Check it as FILE.py:build if it needs a package's ops or classes, so that those are imported"
            raise TtcError(f"torch.export.load cannot read {name}: {reason}. {advice}") from error
    if exported.example_inputs is None:
        raise TtcError(f"{name} holds no example inputs. Write a build() that gives some, and check FILE.py:build")
    model, (example,) = read_examples(exported, None, None, ())
    return model, example


class _ByKeyword(torch.nn.Module):
    """Takes a dictionary, and passes it to the model as keyword arguments."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: dict[str, torch.Tensor]) -> Any:
        return self.model(**inputs)


def _tokens(transformers: Any, name: str, config: Any, batch: int, length: int) -> torch.Tensor:
    """Token ids. They are of real text where there is a tokenizer, since a trained model's errors depend on it."""
    length = min(length, getattr(config, "max_position_embeddings", None) or length)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        tokens = torch.tensor([tokenizer(_TEXT * length, truncation=True, max_length=length).input_ids] * batch)
    except Exception:  # Each kind of tokenizer has its own way of being absent.
        tokens = torch.empty(0)
    is_usable = tokens.shape == (batch, length) and len(tokens.unique()) > 3 and tokens.max() < config.vocab_size
    return tokens if is_usable else torch.randint(config.vocab_size, (batch, length))


def _inputs(transformers: Any, name: str, model: Any, batch: int, length: int) -> dict[str, torch.Tensor]:
    """Made-up text, an image or sound, whichever the model takes."""
    config = model.config
    match main := model.main_input_name:
        case "input_ids":
            text_config = config if hasattr(config, "vocab_size") else config.get_text_config()
            tokens = _tokens(transformers, name, text_config, batch, length)
            inputs = {main: tokens, "attention_mask": torch.ones_like(tokens)}
        case "pixel_values":
            vision = getattr(config, "encoder", config)
            size = getattr(vision, "image_size", 224)
            patches = torch.randn(batch, getattr(vision, "num_channels", 3), 4, 4)  # White noise looks all alike.
            inputs = {main: torch.nn.functional.interpolate(patches, size, mode="bilinear").to(model.dtype)}
        case "input_features" if hasattr(config, "max_source_positions"):
            inputs = {main: torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions, dtype=model.dtype)}
        case "input_values":
            inputs = {main: torch.randn(batch, 16_000, dtype=model.dtype)}
        case _:
            raise TtcError(
                f"ttc cannot make up the {main} of {name}. Write a build() with inputs, and check FILE.py:build"
            )
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = _tokens(transformers, name, getattr(config, "decoder", config), batch, length)
    return inputs


def _model_class(transformers: Any, config: Any) -> Any:
    """The class that the config names, which has the model's head, or else `AutoModel`."""
    kind = getattr(transformers, config.architectures[0], None) if config.architectures else None
    if isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel):
        return kind
    return transformers.AutoModel


def from_hub(name: str, batch: int, length: int) -> Case:
    """Load a Hugging Face model by its name, or from a folder. No code of the model's own repository runs."""
    try:
        transformers = importlib.import_module("transformers")
    except ImportError:
        raise TtcError("hf: models need the package transformers; run: pip install transformers") from None
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        model = _model_class(transformers, config).from_pretrained(name, trust_remote_code=False).eval()
    except (OSError, ValueError) as error:
        raise TtcError(f"cannot load {name} from Hugging Face: {str(error).strip().splitlines()[0]}") from None
    for part in model.modules():
        if hasattr(getattr(part, "config", None), "use_cache"):
            part.config.use_cache = False
    torch.manual_seed(0)
    return _ByKeyword(model).eval(), Inputs((_inputs(transformers, name, model, batch, length),), {})
