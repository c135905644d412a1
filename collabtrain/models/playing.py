"""Putting a saved adapter on its base model, to play it or to merge it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils.logging import disable_progress_bar

from collabtrain.errors import UsageError, first_line
from collabtrain.models import first_sentence
from collabtrain.models.adapter_weights import fit_vocabulary, load_weights
from collabtrain.models.adapters import DEFAULT, ROLE_PREFIX, adapter_folder, add_adapter
from collabtrain.models.loading import adapter_config, has_file, is_adapter, load_model, load_tokenizer

_TOLERANCE = 1e-3  # of a merged model's logit, as a share of the largest


def load_for_play(
    name: str, adapters: Sequence[str], base_model: str | None, device: torch.device, options: dict[str, Any]
) -> tuple[PreTrainedModel | PeftModel, PreTrainedTokenizerBase]:
    """A model or `adapters` on their base, with its tokenizer."""
    disable_progress_bar()
    if not is_adapter(name):
        if len(set(adapters)) > 1:
            raise UsageError(f"{name} has merged weights for several roles. Serve each, or name the adapters instead.")
        tokenizer = load_tokenizer(name)
        return load_model(name, **options).to(device), tokenizer
    model, tokenizer = load_adapted(name, base_model=base_model, **options)
    for adapter in sorted(set(adapters) - {DEFAULT}):
        add_adapter(model, adapter, adapter_config(adapter_folder(name, adapter)))
        load_weights(model, adapter_folder(name, adapter), adapter)
    return model.eval().to(device), tokenizer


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
    try:
        model = get_peft_model(model, config)
    except (ValueError, TypeError, AttributeError, RuntimeError, ImportError) as error:
        raise UsageError(
            f"PEFT cannot put {name} on {base}: {first_sentence(error)}. "
            "Check its base model and its adapter_config.json."
        ) from error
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
    places = [name]
    if Path(name).is_dir() and Path(name).name.startswith(ROLE_PREFIX):
        places.append(str(Path(name).parent))
    for place in places:
        if has_file(place, "tokenizer_config.json"):
            return load_tokenizer(place, trust_remote_code=trust_remote_code)
    return None


@torch.no_grad()
def merge_adapter(model: PeftModel, name: str) -> PreTrainedModel:
    """The plain model that gives this one's logits. It uses `model` up; `name` is the adapter's, for errors."""
    ids = torch.linspace(0, model.config.get_text_config().vocab_size - 1, 16, device=model.device).long()[None]
    expected = model(input_ids=ids).logits
    _untie_if_adapted(model.get_base_model())
    try:
        merged = model.merge_and_unload()
    except (ValueError, RuntimeError) as error:
        raise UsageError(f"PEFT cannot merge {name}: {first_line(error).rstrip('.')}. Leave out --merge.") from error
    if not (merged(input_ids=ids).logits - expected).abs().max() <= _TOLERANCE * expected.abs().max():
        raise UsageError(f"Merged, {name} gives other logits than it does as an adapter. Leave out --merge.")
    return merged


def _untie_if_adapted(model: PreTrainedModel) -> None:
    """An update of the output layer must not reach the input embeddings that share its weight, nor the reverse."""
    head = model.get_output_embeddings()
    layers = (head, model.get_input_embeddings())
    if not any(isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper) for layer in layers):
        return
    for module in head.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight = torch.nn.Parameter(module.weight.clone(), requires_grad=False)
    for config in (model.config, model.config.get_text_config()):
        config.tie_word_embeddings = False
