"""Loading models, tokenizers and adapters' configs, with errors that say what to mend."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from peft import PeftConfig, PeftModel
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import find_adapter_config_file

from collabtrain.errors import UsageError, first_line
from collabtrain.models.chat import require_chat_template
from collabtrain.models.methods import require_supported


def names_a_folder(name: str) -> bool:
    """Whether it exists here, or could not be a Hub id."""
    return Path(name).exists() or name.startswith((".", "/", "~")) or name.count("/") > 1 or "\\" in name


@contextmanager
def _explained(name: str) -> Iterator[None]:
    if names_a_folder(name) and not Path(name).exists():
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


def has_file(name: str, file: str, revision: str | None = None) -> bool:
    """Whether a folder has the file, or the Hub or its cache can supply it."""
    if names_a_folder(name):
        return Path(name, file).exists()
    try:
        hf_hub_download(name, file, revision=revision)
    except Exception:  # the Hub's client lets its HTTP library's errors through
        return False
    return True


def load_tokenizer(name: str, revision: str | None = None, trust_remote_code: bool = False) -> PreTrainedTokenizerBase:
    with _explained(name):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)
    require_chat_template(tokenizer)
    return tokenizer


def load_model(name: str, **options: Any) -> PreTrainedModel:
    # On a GPU, Transformers would fetch compiled kernels from the Hub at the first step, and fail there if offline.
    options = {"use_kernels": False} | options
    with _explained(name):
        model = AutoModelForCausalLM.from_pretrained(name, **options)
    revision = options.get("revision")
    config = None if Path(name).exists() else try_to_load_from_cache(name, "config.json", revision=revision)
    model.hub_commit = Path(config).parent.name if isinstance(config, str) else None
    return model


def base_revision(model: PreTrainedModel | PeftModel) -> str | None:
    """The Hub commit that `load_model` read, or None for a model from a folder or one loaded elsewhere."""
    return getattr(model, "hub_commit", None)


def is_adapter(name: str) -> bool:
    with _explained(name):
        return find_adapter_config_file(name) is not None


def adapter_config(name: str) -> PeftConfig:
    """Refuses an adapter of a kind that cannot be played."""
    if not is_adapter(name):
        raise UsageError(f"{name} is no adapter: it has no adapter_config.json. Name a run, checkpoint or adapter.")
    try:
        config = PeftConfig.from_pretrained(name)
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"PEFT does not know {error}" if isinstance(error, KeyError) else first_line(error).rstrip(".")
        raise UsageError(f"Cannot read the adapter_config.json of {name}: {cause}. Save the adapter again.") from error
    require_supported(config, name)
    return config
