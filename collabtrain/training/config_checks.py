"""Faults that no setting's type shows: those between settings, and with the installation. All are found at once."""

import os
from collections.abc import Iterator

from transformers.integrations import INTEGRATION_TO_CALLBACK, get_available_reporting_integrations

from collabtrain.errors import unknown
from collabtrain.training.clashes import Settings, clashes
from collabtrain.training.unsupported import UNSUPPORTED, refusal

# `accelerate launch` passes its config on in these variables.
_SHARDING = {
    "ACCELERATE_USE_FSDP": "FSDP",
    "ACCELERATE_USE_DEEPSPEED": "DeepSpeed",
    "ACCELERATE_USE_MEGATRON_LM": "Megatron-LM",
}
_UNLISTED_TRACKERS = ("azure_ml", "flyte", "kubeflow")  # Transformers may not list these even where they are installed


def find_faults(settings: Settings, defaults: Settings) -> Iterator[str]:
    """A sentence or two for each fault, which name its cause and its fix."""
    for name, default in defaults.items():
        if name in UNSUPPORTED and settings[name] != default:
            yield refusal(name)
    yield from clashes(settings, defaults)
    yield from _tracker_faults(settings["report_to"])
    for variable, name in _SHARDING.items():
        if os.environ.get(variable, "").lower() in ("1", "true", "yes"):
            yield (
                f"Accelerate's config chooses {name}, which is not supported: each process samples from a whole model. "
                "Launch with one of the configs in recipes/accelerate/."
            )


def _tracker_faults(report_to: str | list[str] | None) -> Iterator[str]:
    trackers = [report_to] if isinstance(report_to, str) else list(report_to or ())
    if trackers in (["none"], ["all"]):
        return
    for tracker in trackers:
        if tracker not in INTEGRATION_TO_CALLBACK:
            yield str(unknown("tracker for --report_to", tracker, INTEGRATION_TO_CALLBACK))
        elif tracker not in (*_UNLISTED_TRACKERS, *get_available_reporting_integrations()):
            yield f"--report_to {tracker} needs a package that is missing. Install it with: pip install {tracker}."
