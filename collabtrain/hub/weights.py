"""The files of the model, and the base that they name. They are chosen by name, so no optimiser state slips in."""

import json
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save_file

from collabtrain.errors import UsageError
from collabtrain.hub.evidence import Adapter
from collabtrain.hub.upload import check_repo_id
from collabtrain.models.adapter_weights import WEIGHTS, read_weights
from collabtrain.models.adapters import adapter_folder
from collabtrain.models.loading import adapter_config, has_file, load_tokenizer, names_a_folder
from collabtrain.models.playing import adapter_tokenizer, find_base, load_adapted, merge_adapter
from collabtrain.players.loading import TRAINED_WITH
from collabtrain.records.files import write_json, write_text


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


def write_weights(adapter: Adapter, folder: Path, base: Base, merge: bool) -> None:
    """Seat 0's role goes at the top, and each other in a subfolder."""
    top = str(adapter.folder)
    tokenizer = adapter_tokenizer(top) or load_tokenizer(*find_base(top, base.read_from))
    for name in adapter.hashes:
        source = adapter_folder(adapter.folder, name)
        target = Path(adapter_folder(folder, name))
        target.mkdir(exist_ok=True)
        if merge:  # in fp32, since bf16 would round a small update away
            model, _ = load_adapted(source, "float32", base.read_from)
            merge_adapter(model, source).save_pretrained(target)
        else:
            # A .bin file may hold views of one tensor, which safetensors refuses.
            weights = {key: weight.contiguous().clone() for key, weight in read_weights(source).items()}
            save_file(weights, target / WEIGHTS, metadata={"format": "pt"})
            config = json.loads(Path(source, "adapter_config.json").read_text(encoding="utf-8-sig"))
            config |= {"base_model_name_or_path": base.hub_id, "revision": base.revision}
            write_text(target / "adapter_config.json", json.dumps(config, indent=2))
        if merge or target == folder:
            tokenizer.save_pretrained(target)
            _forget_paths(target / "tokenizer_config.json")
    write_json(folder / TRAINED_WITH, {**adapter.trained, "adapter_sha256": adapter.hashes})


def _forget_paths(path: Path) -> None:
    settings = json.loads(path.read_text(encoding="utf-8"))
    kept = {name: value for name, value in settings.items() if not name.endswith(("_file", "_path", "cache_dir"))}
    write_text(path, json.dumps(kept, indent=2))
