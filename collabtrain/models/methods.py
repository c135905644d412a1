"""Which of PEFT's methods and options we can run, and what each does to its base model."""

import copy
from dataclasses import fields

from peft import PeftConfig

from collabtrain.errors import UsageError

# Each is tested against plain PEFT. They change what a layer computes from one token, so tokens meet only in attention.
METHODS = (
    "LORA",
    "ADALORA",
    "BEFT",
    "BOFT",
    "C3A",
    "DEFT",
    "DELORA",
    "FOURIERFT",
    "FROD",
    "GLORA",
    "GRALORA",
    "HIRA",
    "HRA",
    "IA3",
    "LN_TUNING",
    "LOHA",
    "LOKR",
    "MISS",
    "OFT",
    "OSF",
    "PACA",
    "PEANUT",
    "PSOFT",
    "PVERA",
    "RANDLORA",
    "ROAD",
    "SHIRA",
    "SUPERTUNING",
    "TINYLORA",
    "TRAINABLE_TOKENS",
    "UNILORA",
    "VBLORA",
    "VERA",
    "WAVEFT",
)
_REFUSED_OPTIONS = {
    "alora_invocation_tokens": "an activated LoRA (aLoRA), which acts only after its invocation tokens",
    "arrow_config": "an Arrow router over other adapters",
}
# Creating such an adapter takes its first weights out of the base model's.
_BASE_CHANGING_INITS = ("pissa", "olora", "loftq", "corda", "astra", "lora_ga")
NO_COPIES = "Leave out --roles, --frozen_seats, --beta and the partners `start` and `snapshots`."


def require_supported(config: PeftConfig, name: str) -> None:
    method = getattr(config.peft_type, "value", config.peft_type)
    task = getattr(config.task_type, "value", config.task_type)
    if method is None:
        raise UsageError(f"The adapter_config.json of {name} has no peft_type. Save the adapter again.")
    if task not in (None, "CAUSAL_LM"):
        raise UsageError(f"{name} is an adapter for {task}, not for writing text. Name one for CAUSAL_LM.")
    kinds = [kind for option, kind in _REFUSED_OPTIONS.items() if getattr(config, option, None)]
    if method not in METHODS:
        kinds.append(f"a {method} adapter")
    if kinds:
        raise UsageError(
            f"{name} is {kinds[0]}, and collabtrain cannot run that. "
            "Use a plain LoRA adapter, or serve this one and name it as openai:MODEL@BASE_URL."
        )


def require_trainable(config: PeftConfig, name: str) -> None:
    require_supported(config, name)
    if config.peft_type == "PVERA" or getattr(config, "monteclora_config", None):
        raise UsageError(
            f"{name} draws random weights while it trains (PVeRA or MonteCLoRA), "
            "but the loss must see the policy that sampled. Train a plain LoRA adapter."
        )


def base_change(config: PeftConfig) -> str | None:
    """The setting, if any, by which the base model stays changed when the adapter is switched off."""
    if _has_base_changing_init(config):
        return f"init_lora_weights={config.init_lora_weights}"
    if getattr(config, "bias", "none") != "none":
        return f"bias={config.bias}"
    return next((option for option in ("layer_replication", "kasa_config") if getattr(config, option, None)), None)


def without_dropout(config: PeftConfig, but: str = "") -> PeftConfig:
    """A copy of the config. The loss must see the policy that sampled."""
    config = copy.deepcopy(config)
    for field in fields(config):
        if field.name.endswith("dropout") and field.name != but:
            setattr(config, field.name, 0.0)
    return config


def for_further_adapter(config: PeftConfig) -> PeftConfig:
    """A config that adds an adapter of the same shape to a base model that the first one has already changed."""
    if getattr(config, "kasa_config", None) or getattr(config, "bias", "none") != "none":
        raise UsageError(f"An adapter with {base_change(config)} changes its base, so it has no copies. {NO_COPIES}")
    config = without_dropout(config)
    if _has_base_changing_init(config):
        config.init_lora_weights = True
    if getattr(config, "layer_replication", None):
        config.layer_replication = None
    return config


def _has_base_changing_init(config: PeftConfig) -> bool:
    return str(getattr(config, "init_lora_weights", "")).lower().startswith(_BASE_CHANGING_INITS)
