"""Estimating what training needs of a GPU's memory, and what that leaves for vLLM."""

from typing import NamedTuple

import torch
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, PretrainedConfig

from collabtrain.engine.runner import cached_values
from collabtrain.engine.server import Unusable
from collabtrain.errors import UsageError
from collabtrain.terminal import say
from collabtrain.training.config import CollabConfig

NF4_BYTES = 0.56  # for a weight, with its block's scale
LOGIT_COPIES = 3  # in fp32: the logits, their log-softmax, and the gradient
VALUES_A_LAYER = 30  # that a backward pass keeps for a token, in multiples of the hidden size
SPARE = 0.05  # of the card, for the optimiser and for fragmentation
VLLM_BYTES = 2  # for a weight, a key or a value
VLLM_OVERHEAD_GB = 2.0  # its activations and CUDA graphs, beside weights and cache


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
    return _needs(config, args, weights, width)


def _needs(config: PretrainedConfig, args: CollabConfig, weights: float, width: int) -> Needs:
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
    is_colocated = args.use_vllm is not False and not args.rollout_server and args.vllm_mode == "colocate"
    room = card_gb * (1 - (args.vllm_gpu_memory_utilization or 0) if is_colocated else 1)
    parts = f"weights {needs.weights:.1f}, activations {needs.activations:.1f}, logits up to {needs.logits:.1f}"
    if needs.weights + needs.activations > room:
        raise UsageError(
            f"{name} cannot fit the {room:.0f} GB that this GPU has for it ({parts} GB). "
            "Add --load_in_4bit, lower --tokens_per_batch, or choose a smaller model."
        )
    tight = " If it runs out, lower --tokens_per_batch." if sum(needs) > 0.9 * room else ""
    say(f"Estimated GPU memory: {sum(needs):.1f} of {room:.0f} GB ({parts}).{tight}")


def room_for_vllm(model: PeftModel, args: CollabConfig, context: int) -> tuple[float | None, int | None]:
    """Its share of the card, by default all that training leaves; and about how many tokens it can then cache."""
    if (card := _card_gb(model.device)) is None:
        return args.vllm_gpu_memory_utilization, None
    free, total = card
    needs = _needs(model.config, args, model.num_parameters() * VLLM_BYTES, model.dtype.itemsize)
    share = args.vllm_gpu_memory_utilization or round((free - needs.activations - needs.logits) / total - SPARE, 2)
    cache_gb = share * total - needs.weights / args.vllm_tensor_parallel_size - VLLM_OVERHEAD_GB
    tokens = int(cache_gb * 1e9) // (cached_values(model.config) * VLLM_BYTES)
    if tokens * args.vllm_tensor_parallel_size >= context:
        return share, tokens
    if args.vllm_gpu_memory_utilization:  # the user may know better
        return share, None
    raise Unusable(
        f"training leaves it {max(0, share) * total:.0f} GB, too little for the model and {context} tokens "
        "(a lower --tokens_per_batch leaves more)"
    )


def _card_gb(device: torch.device) -> tuple[float, float] | None:
    """Free, and in all."""
    if device.type != "cuda":
        return None
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    return free / 1e9, total / 1e9
