"""Several adapters on one base model."""

import copy
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peft import get_peft_model_state_dict, load_peft_weights, set_peft_model_state_dict

DEFAULT = "default"  # PEFT saves this adapter at the top of a folder, and any other in a subfolder of its name


def adapter_names(roles: Sequence[str]) -> list[str]:
    """PEFT's name for each seat's role. Seat 0 has the default, so that plain PEFT opens every folder."""
    return [DEFAULT if role == roles[0] else f"role_{role}" for role in roles]


def adapter_folder(folder: Path | str, adapter: str) -> str:
    return str(folder if adapter == DEFAULT else Path(folder, adapter))


@contextmanager
def active_adapter(model: Any, adapter: str | None) -> Iterator[None]:
    """Makes an adapter the active one. A backward pass must run inside too, since it may recompute the forward."""
    if adapter is None or adapter == model.active_adapter:
        yield
        return
    before = model.active_adapter
    with _keeping_what_trains(model):
        model.set_adapter(adapter)
    try:
        yield
    finally:
        with _keeping_what_trains(model):
            model.set_adapter(before)


def copy_adapter(model: Any, source: str, name: str, trainable: bool = False) -> None:
    """Gives the adapter `name` the weights of `source`, adding it if it is new."""
    if name not in model.peft_config:
        with _keeping_what_trains(model):
            model.add_adapter(name, copy.deepcopy(model.peft_config[source]))
        model.set_requires_grad(name, trainable)
    weights = get_peft_model_state_dict(model, adapter_name=source, save_embedding_layers=False)
    set_peft_model_state_dict(model, weights, adapter_name=name)


def weights_hash(weights: Mapping[str, Any]) -> str:
    """Ties scores to an adapter's tensors, in memory or in a file."""
    digest = hashlib.sha256()
    for key, weight in sorted(weights.items()):
        if ".base_layer." not in key:  # a saved adapter may carry a copy of the embeddings
            digest.update(key.encode() + weight.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()


def load_weights(model: Any, folder: Path | str, name: str) -> None:
    set_peft_model_state_dict(model, load_peft_weights(str(folder), device=str(model.device)), adapter_name=name)


@contextmanager
def _keeping_what_trains(model: Any) -> Iterator[None]:
    """PEFT freezes every adapter but the active one."""
    flags = [(weight, weight.requires_grad) for weight in model.parameters()]
    yield
    for weight, flag in flags:
        weight.requires_grad = flag
