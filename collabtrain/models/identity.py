"""What tells one model's results from another's."""

import hashlib
import json
from typing import Any

import torch
from peft import PeftModel
from transformers import PreTrainedModel

from collabtrain.models.adapter_weights import adapter_hash
from collabtrain.models.adapters import DEFAULT
from collabtrain.models.loading import base_revision

_CHUNK = 1 << 20  # values summed at once
_SAMPLED = 64  # values of each tensor that are read as they are, since a sum is blind to their order
_SCALING = ("lora_alpha", "alpha_pattern", "use_rslora")


def describe_model(
    model: PreTrainedModel | PeftModel, adapter: str = DEFAULT, chat_template: object = None
) -> dict[str, Any]:
    """The base model's name and revision, a hash of the adapter, and a fingerprint of all else that shapes a reply."""
    description = {
        "model": model.config.name_or_path,
        "revision": base_revision(model),
        "dtype": str(model.dtype).removeprefix("torch."),
        "device": torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else model.device.type,
    }
    if getattr(model, "is_loaded_in_4bit", False):
        description["quantization"] = "4-bit"
    settings = [chat_template]
    if isinstance(model, PeftModel):
        description["adapter_sha256"] = adapter_hash(model, adapter)
        settings += [getattr(model.peft_config[adapter], name, None) for name in _SCALING]
    text = json.dumps([settings, _checksums(model)], sort_keys=True)
    return description | {"fingerprint": hashlib.sha256(text.encode()).hexdigest()[:16]}


def _checksums(model: PreTrainedModel | PeftModel) -> list[list[int]]:
    """Of the base model's weights. Their bits are summed as integers, which is quick, and exact on any device."""
    adapters = set(model.peft_config) if isinstance(model, PeftModel) else set()
    checksums = []
    for key, weight in model.named_parameters():
        if adapters.isdisjoint(key.split(".")) and not weight.is_meta:
            bits = weight.data.flatten().view(torch.uint8 if weight.element_size() == 1 else torch.int16)
            sums = torch.stack([chunk.sum() for chunk in bits.split(_CHUNK)])
            checksums.append(sums.tolist() + bits[:: len(bits) // _SAMPLED | 1].tolist())
    return checksums
