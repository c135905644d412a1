"""Loading models, tokenizers and adapters, with errors that say what to mend."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from peft import PeftConfig, PeftModel, get_peft_model_state_dict
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import find_adapter_config_file
from transformers.utils.logging import disable_progress_bar

from collabtrain.errors import UsageError, first_line
from collabtrain.models.adapters import DEFAULT, adapter_folder, weights_hash
from collabtrain.models.chat import require_chat_template


@contextmanager
def _explained(name: str) -> Iterator[None]:
    if not Path(name).exists() and (name.startswith((".", "/", "~")) or name.count("/") > 1):
        raise UsageError(f"There is no folder {name}. Give a Hub id, or a run, checkpoint or adapter folder.")
    try:
        yield
    except UsageError:
        raise
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        fix = (
            "Give a whole model or adapter folder." if Path(name).exists() else "Check the id, your access and network."
        )
        raise UsageError(f"Cannot load the model {name}: {first_line(error).rstrip('.')}. {fix}") from error


def load_tokenizer(name: str, revision: str | None = None, trust_remote_code: bool = False) -> Any:
    with _explained(name):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
    require_chat_template(tokenizer)
    return tokenizer


def load_model(name: str, **options: Any) -> Any:
    with _explained(name):
        model = AutoModelForCausalLM.from_pretrained(name, **options)
    model.hub_commit = _cached_commit(name, options.get("revision"))
    return model


def base_revision(model: Any) -> str | None:
    """The Hub commit that `load_model` read, or None for a model from a folder or one loaded elsewhere."""
    return getattr(model, "hub_commit", None)


def _cached_commit(name: str, revision: str | None) -> str | None:
    config = None if Path(name).exists() else try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent.name if isinstance(config, str) else None


def is_adapter(name: str) -> bool:
    with _explained(name):
        return find_adapter_config_file(name) is not None


def adapter_config(name: str) -> Any:
    if not is_adapter(name):
        raise UsageError(f"{name} is no adapter: it has no adapter_config.json. Name a run, checkpoint or adapter.")
    with _explained(name):
        return PeftConfig.from_pretrained(name)


def load_for_play(name: str, adapters: Sequence[str] = ()) -> tuple[Any, Any]:
    """A model or `adapters` on their base, with its tokenizer. A CPU gets fp32, since bf16 is far slower there."""
    disable_progress_bar()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dtype = "bfloat16" if device.type == "cuda" and torch.cuda.is_bf16_supported() else "float32"
    if not is_adapter(name):
        if len(set(adapters)) > 1:
            raise UsageError(f"{name} has merged weights for several roles. Serve each, or name the adapters instead.")
        tokenizer = load_tokenizer(name)
        return load_model(name, dtype=dtype).to(device), tokenizer
    config = adapter_config(name)
    base = config.base_model_name_or_path
    if not base:
        raise UsageError(f"{name} does not name its base model. Set base_model_name_or_path in adapter_config.json.")
    has_tokenizer = not Path(name).is_dir() or Path(name, "tokenizer_config.json").exists()
    tokenizer = load_tokenizer(name) if has_tokenizer else load_tokenizer(base, config.revision)
    model = load_model(base, revision=config.revision, dtype=dtype)
    with _explained(name):
        model = PeftModel.from_pretrained(model, name)
        for adapter in sorted(set(adapters) - {DEFAULT}):
            model.load_adapter(adapter_folder(name, adapter), adapter)
    return model.to(device), tokenizer


def describe_model(model: Any, adapter: str = DEFAULT) -> dict[str, Any]:
    """What identifies the weights: the base model's revision and a hash of the adapter."""
    description = {
        "model": model.config.name_or_path,
        "revision": base_revision(model),
        "dtype": str(model.dtype).removeprefix("torch."),
        "device": torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else model.device.type,
    }
    if isinstance(model, PeftModel):
        weights = get_peft_model_state_dict(model, adapter_name=adapter, save_embedding_layers=False)
        description["adapter_sha256"] = weights_hash(weights)
    return description
