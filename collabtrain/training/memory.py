"""Estimating what training needs of a GPU's memory, from the model's config alone."""

from typing import NamedTuple

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from collabtrain.errors import UsageError
from collabtrain.terminal import say
from collabtrain.training.config import CollabConfig

NF4_BYTES = 0.56  # for a weight, with its block's scale
LOGIT_COPIES = 3  # in fp32: the logits, their log-softmax, and the gradient
VALUES_A_LAYER = 30  # that a backward pass keeps for a token, in multiples of the hidden size


class Needs(NamedTuple):
    """In GB."""

    weights: float
    activations: float
    logits: float  # at most: only trained positions reach the vocabulary


def estimate_needs(name: str, args: CollabConfig) -> Needs:
    options = args.model_init_kwargs or {}
    config = AutoConfig.from_pretrained(name, revision=options.get("revision"), trust_remote_code=False)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    dtype = options.get("dtype") or "float32"
    width = 2 if dtype == "auto" else (getattr(torch, dtype) if isinstance(dtype, str) else dtype).itemsize
    embeddings = model.num_parameters() - model.num_parameters(exclude_embeddings=True)
    quantised = options.get("quantization_config") or getattr(config, "quantization_config", None)
    weights = embeddings * width + (model.num_parameters() - embeddings) * (NF4_BYTES if quantised else width)
    text = config.get_text_config()
    layers = text.num_hidden_layers
    kept = layers + VALUES_A_LAYER if args.activation_checkpointing else layers * VALUES_A_LAYER
    tokens = args.tokens_per_batch
    return Needs(
        weights / 1e9, tokens * text.hidden_size * kept * width / 1e9, tokens * text.vocab_size * 4 * LOGIT_COPIES / 1e9
    )


def check_memory(name: str, args: CollabConfig, card_gb: float) -> None:
    """Refuses only what cannot fit even with few trained positions. A fault in the config is left to the loader."""
    try:
        needs = estimate_needs(name, args)
    except (OSError, ValueError):
        return
    room = card_gb * (1 - args.vllm_gpu_memory_utilization if args.use_vllm and args.vllm_mode == "colocate" else 1)
    parts = f"weights {needs.weights:.1f}, activations {needs.activations:.1f}, logits up to {needs.logits:.1f}"
    if needs.weights + needs.activations > room:
        raise UsageError(
            f"{name} cannot fit the {room:.0f} GB that this GPU has for it ({parts} GB). "
            "Add --load_in_4bit, lower --tokens_per_batch, or choose a smaller model."
        )
    tight = " If it runs out, lower --tokens_per_batch." if sum(needs) > 0.9 * room else ""
    say(f"Estimated GPU memory: {sum(needs):.1f} of {room:.0f} GB ({parts}).{tight}")
