"""The parts of a model that read images or sound. Games are text, so an adapter there would get no gradient."""

import copy
import re
from collections.abc import Iterator, Sequence

import torch
from peft import PeftConfig, PeftModel
from transformers import PreTrainedModel


def tower_names(model: PreTrainedModel) -> list[str]:
    """The outermost modules that have weights, and are no part of the language model."""
    if model.config.get_text_config() is model.config:
        return []
    return list(_outside(model, [model.get_decoder(), model.get_input_embeddings(), model.get_output_embeddings()]))


def _outside(module: torch.nn.Module, text_parts: Sequence[torch.nn.Module], prefix: str = "") -> Iterator[str]:
    for name, child in module.named_children():
        if child in text_parts:
            continue
        if any(part in text_parts for part in child.modules()):
            yield from _outside(child, text_parts, f"{prefix}{name}.")
        elif next(child.parameters(), None) is not None:
            yield prefix + name


def for_text_only(config: PeftConfig, model: PreTrainedModel) -> PeftConfig:
    """A config that also excludes the model's towers, whichever way it names its targets."""
    towers = tower_names(model)
    if not towers or not hasattr(config, "exclude_modules"):
        return config
    patterns = [rf"{re.escape(tower)}(\..*)?" for tower in towers]
    if isinstance(config.exclude_modules, str):
        patterns.append(config.exclude_modules)
    else:  # PEFT matches a list by the ends of names
        patterns += [rf"(.*\.)?{re.escape(name)}" for name in sorted(config.exclude_modules or ())]
    config = copy.deepcopy(config)
    config.exclude_modules = "|".join(patterns)
    return config


def trains_a_tower(model: PeftModel) -> bool:
    """An adapter that was made elsewhere may. DDP must then be told that some weights go unused."""
    base = model.get_base_model()
    return any(weight.requires_grad for name in tower_names(base) for weight in base.get_submodule(name).parameters())
