"""Putting a saved adapter on its base model, to play it or to merge it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peft import PeftModel, get_peft_model
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils.logging import disable_progress_bar

from collabtrain.errors import UsageError, first_line
from collabtrain.models.adapter_weights import fit_vocabulary, load_weights
from collabtrain.models.adapters import DEFAULT, ROLE_PREFIX, adapter_folder, add_adapter
from collabtrain.models.loading import adapter_config, has_file, is_adapter, load_model, load_tokenizer
from collabtrain.models.precision import Placing, place


def load_for_play(
    name: str, adapters: Sequence[str] = (), base_model: str | None = None, placing: Placing | None = None
) -> tuple[PreTrainedModel | PeftModel, PreTrainedTokenizerBase]:
    """A model or `adapters` on their base, with its tokenizer."""
    disable_progress_bar()
    placing = placing or place()
    if not is_adapter(name):
        if len(set(adapters)) > 1:
            raise UsageError(f"{name} has merged weights for several roles. Serve each, or name the adapters instead.")
        tokenizer = load_tokenizer(name)
        return load_model(name, **placing.options).to(placing.device), tokenizer
    model, tokenizer = load_adapted(name, base_model=base_model, **placing.options)
    for adapter in sorted(set(adapters) - {DEFAULT}):
        add_adapter(model, adapter, adapter_config(adapter_folder(name, adapter)))
        load_weights(model, adapter_folder(name, adapter), adapter)
    return model.eval().to(placing.device), tokenizer


def load_adapted(
    name: str, dtype: str, base_model: str | None = None, **options: Any
) -> tuple[PeftModel, PreTrainedTokenizerBase]:
    """One adapter on the base that it records, or on `base_model`."""
    base, revision = find_base(name, base_model)
    tokenizer = adapter_tokenizer(name) or load_tokenizer(base, revision)
    model = load_model(base, revision=revision, dtype=dtype, **options)
    fit_vocabulary(model, name, tokenizer)
    config = adapter_config(name)
    config.base_model_name_or_path = base
    config.inference_mode = True
    with _explained(name, base):
        model = get_peft_model(model, config)
    load_weights(model, name, DEFAULT)
    return model.eval(), tokenizer


def find_base(name: str, base_model: str | None = None, fix: str = "with --base_model") -> tuple[str, str | None]:
    """The name and revision of the model that an adapter goes on. `fix` says how the user names another."""
    config = adapter_config(name)
    recorded = config.base_model_name_or_path
    if base_model and base_model != recorded:
        if is_adapter(base_model):
            raise UsageError(f"{base_model} is an adapter, so it cannot be the base of {name}. Name a whole model.")
        return base_model, None
    if not recorded:
        raise UsageError(f"{name} does not name its base model. Name it {fix}.")
    if not has_file(recorded, "config.json", config.revision):
        raise UsageError(
            f"{name} was trained on {recorded}, which is neither here nor within reach on the Hub. "
            f"If it has moved, name it {fix}."
        )
    return recorded, config.revision


def adapter_tokenizer(name: str, trust_remote_code: bool = False) -> PreTrainedTokenizerBase | None:
    """The one saved with an adapter, if any. Roles share the one at the top of their folder."""
    places = (
        [name, str(Path(name).parent)] if Path(name).is_dir() and Path(name).name.startswith(ROLE_PREFIX) else [name]
    )
    found = next((place for place in places if has_file(place, "tokenizer_config.json")), None)
    return load_tokenizer(found, trust_remote_code=trust_remote_code) if found else None


@contextmanager
def _explained(name: str, base: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AttributeError, RuntimeError, ImportError) as error:
        cause = first_line(error).partition(". ")[0].rstrip(".")
        raise UsageError(
            f"PEFT cannot put {name} on {base}: {cause}. Check its base model and its adapter_config.json."
        ) from error
