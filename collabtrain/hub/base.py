"""Which base model a publication names, and where its files are read."""

from dataclasses import dataclass
from pathlib import Path

from collabtrain.errors import UsageError
from collabtrain.hub.evidence import Adapter
from collabtrain.hub.upload import check_repo_id
from collabtrain.models.loading import adapter_config, has_file, names_a_folder


@dataclass(frozen=True)
class Base:
    hub_id: str
    revision: str | None
    read_from: str | None = None  # in place of the model that the adapter records


def base_of(adapter: Adapter, base_model: str | None) -> Base:
    config = adapter_config(str(adapter.folder))
    recorded = config.base_model_name_or_path
    if recorded and not names_a_folder(recorded):
        if base_model in (None, recorded):
            return Base(recorded, config.revision)
        if Path(str(base_model)).is_dir():
            return Base(recorded, config.revision, read_from=base_model)
    elif not base_model:
        raise UsageError("This adapter's base model is a local folder. Give its Hub id with --base_model.")
    is_at_hand = bool(recorded) and has_file(recorded, "config.json", config.revision)
    if is_at_hand and not names_a_folder(recorded):
        raise UsageError(f"This adapter was trained on {recorded}. Leave out --base_model.")
    return Base(check_repo_id(base_model, "--base_model"), None, read_from=None if is_at_hand else base_model)
