"""Folding an adapter into its base model for good."""

import torch
from peft import PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper
from transformers import PreTrainedModel

from collabtrain.errors import UsageError, first_line

_TOLERANCE = 1e-3  # of a logit, as a share of the largest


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
