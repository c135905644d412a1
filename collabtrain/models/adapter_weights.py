"""An adapter's tensors, between its files and a model. None is dropped or left unset in silence."""

import hashlib
import pickle
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from peft import PeftModel, get_peft_model_state_dict, load_peft_weights, set_peft_model_state_dict
from safetensors import SafetensorError
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from collabtrain.errors import UsageError, first_line
from collabtrain.models import first_sentence

WEIGHTS = "adapter_model.safetensors"
_PREFIX = "base_model.model."
# A second PeftModel, torch.compile and DDP each put a prefix of their own on the keys.
_WRAPPERS = re.compile(r"^(?:_orig_mod\.|module\.)*base_model\.model\.(?:base_model\.model\.|_orig_mod\.|module\.)*")
# Under such keys, PEFT may or may not save a copy of the embeddings beside an adapter.
_COPIES = {"base_layer", "original_module", "modules_to_save"}

Weights = dict[str, torch.Tensor]


def read_weights(folder: Path | str, key_mapping: dict[str, str] | None = None) -> Weights:
    """From a folder or a Hub id, on the CPU, and under the keys that a model wrapped once gives them."""
    if Path(folder).is_dir() and not any(Path(folder, file).exists() for file in (WEIGHTS, "adapter_model.bin")):
        raise UsageError(f"{folder} has no {WEIGHTS}. Name a whole checkpoint or adapter.")
    try:
        saved = load_peft_weights(str(folder), device="cpu", key_mapping=key_mapping)
    except (OSError, ValueError, RuntimeError, EOFError, KeyError, SafetensorError, pickle.UnpicklingError) as error:
        cause = first_sentence(error)
        raise UsageError(f"Cannot read the weights of {folder}: {cause}. Name a whole checkpoint.") from error
    if not isinstance(saved, Mapping) or not saved or not all(map(torch.is_tensor, saved.values())):
        raise UsageError(f"The weights file of {folder} holds no adapter's tensors. Save the adapter again.")
    for key, weight in saved.items():
        if not weight.isfinite().all():
            raise UsageError(f"{folder} has NaN or infinite weights, in {key}. Name an earlier checkpoint.")
    return {_WRAPPERS.sub(_PREFIX, key): weight for key, weight in saved.items()}


def load_weights(model: PeftModel, folder: Path | str, name: str) -> None:
    """Fills the model's adapter `name` from a saved one."""
    weights = read_weights(folder, getattr(model, "_checkpoint_conversion_mapping", None))

    def misfit(cause: str) -> UsageError:
        base = model.config.name_or_path or "the model"
        return UsageError(f"{folder} does not fit {base}: {cause}. Check its base model and its adapter_config.json.")

    try:
        outcome = set_peft_model_state_dict(model, weights, adapter_name=name)
    except KeyError as error:
        raise misfit(f"it lacks {error}") from error
    except (RuntimeError, ValueError) as error:
        size = re.search(r"size mismatch for (\S+):", str(error))
        raise misfit(f"{size[1]} has another shape there" if size else first_line(error).rstrip(".")) from error
    # PEFT saves resized embeddings that are among `modules_to_save` twice, once under a key that it never reads.
    if unused := [key for key in outcome.unexpected_keys if ".modules_to_save." not in key]:
        raise misfit(f"{len(unused)} of its weights match no module, such as {unused[0]}")
    expected = get_peft_model_state_dict(model, adapter_name=name, save_embedding_layers=False).keys()
    if unset := sorted(expected & _unset(model, set(outcome.missing_keys), name)):
        raise misfit(f"it lacks {len(unset)} weights, such as {unset[0]}")
    if _embeddings(model.get_base_model(), weights).keys() - expected:
        model.carries_embeddings = True


def _unset(model: PeftModel, missing: set[str], adapter: str) -> set[str]:
    """By the keys of a file. A tensor that several layers share is saved under only one of them."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    filled = {weight.data_ptr() for key, weight in parameters.items() if key not in missing}
    keys = [key for key, weight in parameters.items() if adapter in key.split(".") and weight.data_ptr() not in filled]
    return {key.replace(f".{adapter}", "") for key in keys}


def carries_embeddings(model: PeftModel) -> bool:
    """Whether the adapter brought embeddings that replaced the base model's. They must then be saved with it."""
    return getattr(model, "carries_embeddings", False)


def fit_vocabulary(model: PreTrainedModel, folder: Path | str, tokenizer: PreTrainedTokenizerBase) -> bool:
    """Gives a base model as many tokens as an adapter's embeddings, or else its tokenizer. Says if that resized it."""
    rows = model.get_input_embeddings().weight.shape[0]
    saved = [len(weight) for weight in _embeddings(model, read_weights(folder)).values()]
    wanted = max(saved) if saved else max(rows, len(tokenizer))
    if wanted != rows:
        with torch.random.fork_rng():  # rows that were not saved must come out the same at every load
            torch.manual_seed(0)
            model.resize_token_embeddings(wanted, mean_resizing=not saved)
    return wanted != rows


def _embeddings(model: PreTrainedModel, weights: Weights) -> Weights:
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    names = "|".join(re.escape(_PREFIX + name) for name, module in model.named_modules() if module in layers)
    whole_matrix = re.compile(rf"(?:{names})(?:\.token_adapter)?(?:\.base_layer)?\.weight")
    return {key: weight for key, weight in weights.items() if whole_matrix.fullmatch(key)}


def adapter_hash(model: PeftModel, name: str) -> str:
    """The `weights_hash` of the file that this adapter is saved as."""
    embeddings = carries_embeddings(model)
    return weights_hash(get_peft_model_state_dict(model, adapter_name=name, save_embedding_layers=embeddings))


def weights_hash(weights: Mapping[str, torch.Tensor]) -> str:
    """Ties scores to an adapter's tensors, in memory or in a file."""
    digest = hashlib.sha256()
    for key, weight in sorted(weights.items()):
        if _COPIES.isdisjoint(key.split(".")):
            digest.update(key.encode() + weight.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()
