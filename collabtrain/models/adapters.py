"""Several adapters on one base model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from peft import PeftConfig, PeftModel, get_peft_model_state_dict, set_peft_model_state_dict

from collabtrain.errors import UsageError
from collabtrain.models import first_sentence
from collabtrain.models.methods import NO_COPIES, for_further_adapter

DEFAULT = "default"  # PEFT saves this adapter at the top of a folder, and any other in a subfolder of its name
ROLE_PREFIX = "role_"


def adapter_names(roles: Sequence[str]) -> list[str]:
    """PEFT's name for each seat's role. Seat 0 has the default, so that plain PEFT opens every folder."""
    return [DEFAULT if role == roles[0] else ROLE_PREFIX + role for role in roles]


def adapter_folder(folder: Path | str, adapter: str) -> str:
    return str(folder if adapter == DEFAULT else Path(folder, adapter))


@contextmanager
def active_adapter(model: PeftModel, adapter: str | None) -> Iterator[None]:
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


def add_adapter(model: PeftModel, name: str, config: PeftConfig) -> None:
    """Adds a further adapter, whose weights are yet to be set. The base model stays as it is."""
    further = for_further_adapter(config)
    try:
        with _keeping_what_trains(model):
            model.add_adapter(name, further)
    except ValueError as error:
        raise UsageError(f"PEFT cannot hold this adapter twice: {first_sentence(error)}. {NO_COPIES}") from error
    # Saved, it must say how the base model was changed, since plain PEFT may load it alone.
    for option in ("init_lora_weights", "layer_replication"):
        if hasattr(config, option):
            setattr(model.peft_config[name], option, getattr(config, option))


def copy_adapter(model: PeftModel, source: str, name: str, trainable: bool = False) -> None:
    """Gives the adapter `name` the weights of `source`, adding it if it is new."""
    if name not in model.peft_config:
        add_adapter(model, name, model.peft_config[source])
        model.set_requires_grad(name, trainable)
    weights = get_peft_model_state_dict(model, adapter_name=source, save_embedding_layers=False)
    set_peft_model_state_dict(model, weights, adapter_name=name)


@contextmanager
def _keeping_what_trains(model: PeftModel) -> Iterator[None]:
    """PEFT freezes every adapter but the active one."""
    flags = [(weight, weight.requires_grad) for weight in model.parameters()]
    yield
    for weight, flag in flags:
        weight.requires_grad = flag
