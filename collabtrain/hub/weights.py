"""The files of the model itself. They are chosen by name, so no optimiser state can slip in."""

import json
import shutil
from pathlib import Path

from peft import PeftModel

from collabtrain.files import write_json, write_text
from collabtrain.hub.evidence import WEIGHTS, Adapter
from collabtrain.models.adapters import adapter_folder
from collabtrain.models.loading import adapter_config, load_model, load_tokenizer
from collabtrain.players.loading import TRAINED_WITH


def write_weights(adapter: Adapter, folder: Path, base: str, merge: bool) -> None:
    """Seat 0's role goes at the top, and each other in a subfolder. `base` is the base model's Hub id."""
    config = adapter_config(str(adapter.folder))
    has_tokenizer = (adapter.folder / "tokenizer_config.json").exists()
    own = (str(adapter.folder), None) if has_tokenizer else (config.base_model_name_or_path, config.revision)
    tokenizer = load_tokenizer(*own)
    for name in adapter.hashes:
        source, target = Path(adapter_folder(adapter.folder, name)), Path(adapter_folder(folder, name))
        target.mkdir(exist_ok=True)
        if merge:  # in fp32, since bf16 would round a small update away
            model = load_model(config.base_model_name_or_path, revision=config.revision, dtype="float32")
            PeftModel.from_pretrained(model, source).merge_and_unload().save_pretrained(target)
        else:
            shutil.copyfile(source / WEIGHTS, target / WEIGHTS)
            settings = json.loads((source / "adapter_config.json").read_text(encoding="utf-8-sig"))
            write_text(
                target / "adapter_config.json", json.dumps(settings | {"base_model_name_or_path": base}, indent=2)
            )
        if merge or target == folder:
            tokenizer.save_pretrained(target)
            _forget_paths(target / "tokenizer_config.json")
    write_json(folder / TRAINED_WITH, adapter.trained | {"adapter_sha256": adapter.hashes})


def _forget_paths(path: Path) -> None:
    settings = json.loads(path.read_text(encoding="utf-8"))
    kept = {name: value for name, value in settings.items() if not name.endswith(("_file", "_path", "cache_dir"))}
    write_text(path, json.dumps(kept, indent=2))
