"""Whether a run samples and scores on vLLM, and on which server."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model_state_dict
from transformers import PreTrainedModel
from trl.import_utils import is_vllm_available

from collabtrain import processes
from collabtrain.engine.colocated import Colocated
from collabtrain.engine.server import Server, Unusable
from collabtrain.engine.vllm import Vllm
from collabtrain.errors import UsageError
from collabtrain.models.adapter_weights import carries_embeddings
from collabtrain.models.loading import base_revision
from collabtrain.rl.partners import SELF, read_pool
from collabtrain.terminal import say
from collabtrain.training.config import CollabConfig
from collabtrain.training.memory import room_for_vllm
from collabtrain.training.roles import seat_roles

CONTEXT = 8192  # of a colocated server, by default
COLOCATED_PATIENCE = 5.0  # seconds; nothing restarts it
RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # that vLLM can be started with
_LAYERS_LORA = re.compile(r".*\.\d+\..*\.lora_[AB]\.weight")
_KEEPS_THE_BASE = ("true", "false", "gaussian", "eva", "orthogonal", "mica")  # of `init_lora_weights`
_HALVES = {torch.bfloat16: "bfloat16", torch.float16: "float16"}  # its LoRA kernels take no fp32
_WITHOUT = "Add --use_vllm false to train without it."


def vllm_faults(settings: Mapping[str, Any]) -> Iterator[str]:
    """A server that the user runs needs nothing installed here."""
    is_colocated = settings["vllm_mode"] == "colocate" and not settings["rollout_server"]
    if settings["use_vllm"] and is_colocated and not is_vllm_available():
        yield "--use_vllm needs vLLM. Install the extra vllm: pip install '.[vllm]'."


def server_url(args: CollabConfig) -> str | None:
    """Of a server that the user runs."""
    if args.rollout_server or args.vllm_mode != "server" or args.use_vllm is False:
        return args.rollout_server
    return args.vllm_server_base_url or f"http://{args.vllm_server_host}:{args.vllm_server_port}"


def connect(args: CollabConfig) -> Vllm | None:
    """To the user's server, if there is one."""
    if not (url := server_url(args)):
        return None
    folder = Path(args.output_dir, "served").resolve()
    fix = (
        "Start it as: VLLM_ALLOW_RUNTIME_LORA_UPDATING=True vllm serve MODEL --enable-lora --max-lora-rank RANK "
        f"--logprobs-mode processed_logprobs, on a machine that can read {folder}."
    )
    engine = Vllm(Server(url), folder, args.vllm_server_timeout, fix, args.cache_tokens)
    try:
        # TRL's server mode waits for a server that is launched beside the run.
        engine.server.connect(0.0 if args.rollout_server else args.vllm_server_timeout)
    except Unusable as error:
        engine.recover(error, deadline=0.0)
    return engine


def colocate(model: PeftModel, args: CollabConfig, seats: int) -> Vllm | None:
    """Starts vLLM if it is asked for, or by default on a GPU. All processes call this."""
    if not (args.use_vllm or (args.use_vllm is None and _is_at_hand(args))):
        return None
    size = args.vllm_tensor_parallel_size  # so many processes share a server, which the first of them starts
    own = fault = cache_tokens = None
    try:
        _require_servable(model, args)
        share, cache_tokens = room_for_vllm(model, args, _context(model, args))
        if args.process_index % size == 0:
            own = Colocated(_arguments(model, args, seats, share))
            own.wait()
    except Unusable as error:
        fault = str(error)
    if fault := next(filter(None, processes.from_all(fault)), None):
        if args.use_vllm:
            raise UsageError(f"Cannot use vLLM: {fault}. {_WITHOUT}")
        say(f"The run goes without vLLM: {fault}.")
        return None
    address = processes.from_all(own and (own.url, own.key, own.folder))[args.process_index // size * size]
    assert address
    url, key, folder = address
    server = Server(url, key)
    server.connect()
    fix = _WITHOUT if args.use_vllm else None
    return Vllm(server, folder, COLOCATED_PATIENCE, fix, args.cache_tokens or cache_tokens, own)


def shares_server(guest: PreTrainedModel | PeftModel, policy: PeftModel) -> bool:
    """Whether a partner is the policy's base model, alone or with adapters that fit where the policy's do."""
    if (guest.config.name_or_path, base_revision(guest)) != (policy.config.name_or_path, base_revision(policy)):
        return False
    if getattr(guest, "is_quantized", False) or adapter_fault(guest):
        return False
    return not isinstance(guest, PeftModel) or _rank(guest) <= _rank(policy)


def adapter_fault(model: PreTrainedModel | PeftModel) -> str | None:
    """Why vLLM would refuse the model's adapters, or leave out a part of one in silence."""
    for name, config in getattr(model, "peft_config", {}).items():
        keys = get_peft_model_state_dict(model, adapter_name=name, save_embedding_layers=False)
        if carries_embeddings(model) or not all(map(_LAYERS_LORA.fullmatch, keys)):
            return "it serves only plain LoRA on the layers' linear modules, and this adapter trains more"
        if str(config.init_lora_weights).lower() not in _KEEPS_THE_BASE or config.layer_replication:
            return "it serves the base model as it is stored, and this adapter changes that"
    return None


def _rank(model: PeftModel) -> int:
    return max(rank for config in model.peft_config.values() for rank in (config.r, *config.rank_pattern.values()))


def _is_at_hand(args: CollabConfig) -> bool:
    return args.device.type == "cuda" and is_vllm_available()


def _require_servable(model: PeftModel, args: CollabConfig) -> None:
    base = model.get_base_model()
    if fault := adapter_fault(model):
        raise Unusable(fault)
    if not base.config.name_or_path:
        raise Unusable("it reads the base model from files, and this one has none")
    if not args.use_vllm and getattr(base, "is_quantized", False):
        raise Unusable("the base model is quantised")
    if not args.use_vllm and type(base).__name__ not in (base.config.architectures or ()):
        raise Unusable("only a part of the checkpoint is trained, whose weights vLLM may know by other names")


def _context(model: PeftModel, args: CollabConfig) -> int:
    longest = getattr(model.config.get_text_config(), "max_position_embeddings", None) or CONTEXT
    return min(args.vllm_max_model_length or CONTEXT, longest)


def _arguments(model: PeftModel, args: CollabConfig, seats: int, share: float | None) -> list[str]:
    """Of `vllm serve`."""
    roles = len(set(seat_roles(args.roles, args.frozen_seats, seats)))
    partners = read_pool(args.partners).keys() - {SELF}
    first = args.local_process_index
    options = {
        "revision": base_revision(model),
        "dtype": _HALVES.get(model.dtype, "auto"),
        "model-impl": args.vllm_model_impl,
        "max-model-len": _context(model, args),
        "gpu-memory-utilization": share,
        "tensor-parallel-size": args.vllm_tensor_parallel_size,
        "device-ids": ",".join(map(str, range(first, first + args.vllm_tensor_parallel_size))),
        "max-loras": roles * (1 + len(partners)) + len(args.fixed_seats) + 1,  # the last is the twin
        "max-lora-rank": next((rank for rank in RANKS if rank >= _rank(model)), RANKS[-1]),
        "logprobs-mode": "processed_logprobs",
        "generation-config": "vllm",
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value]
    if args.trust_remote_code:
        flags.append("--trust-remote-code")
    return [model.config.name_or_path, "--enable-lora", *flags]
