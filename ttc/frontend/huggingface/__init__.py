"""Text generation with Hugging Face models. transformers is optional, so only the modules below import it."""

from __future__ import annotations

from typing import Any, TypeVar

from ttc.driver.options import Options
from ttc.errors import TtcError

Model = TypeVar("Model")


def _check(function: str, model: Any, **counts: int) -> None:
    import transformers

    if not hasattr(transformers.GenerationMixin, "_get_static_cache_init_shape"):
        found = f"transformers {transformers.__version__}"
        raise TtcError(f"{function} cannot tell a cache's shape with {found}; pip install 'transformers>=5.27'")
    if not hasattr(model, "prepare_inputs_for_generation"):
        raise TtcError(f"{function} takes a Hugging Face model that has generate(), not a {type(model).__name__}")
    for name, count in counts.items():
        if not hasattr(count, "__index__") or count <= 0:
            raise TtcError(f"{function}: {name} must be a whole number above zero, not {count!r}")


def static_cache(model: Any, max_cache_len: int, batch_size: int = 1) -> Any:
    """A `transformers.StaticCache` for a decoder-only model, with room for `max_cache_len` tokens in each row."""
    _check("ttc.static_cache", model, max_cache_len=max_cache_len, batch_size=batch_size)
    from ttc.frontend.huggingface.allocation import decoder_cache

    return decoder_cache(model, int(max_cache_len), int(batch_size))


def for_generation(model: Model, max_cache_len: int = 1024, **options: Any) -> Model:
    """Have the model's `generate()` run on the device, for texts of up to `max_cache_len` tokens. Gives the model."""
    _check("ttc.for_generation", model, max_cache_len=max_cache_len)
    Options.parse(options)
    from ttc.frontend.huggingface.install import install

    install(model, int(max_cache_len), options)
    return model
