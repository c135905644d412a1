"""What training starts from: a base model with a new adapter, or an adapter that exists."""

import copy
from pathlib import Path
from typing import TypeAlias

from jinja2 import TemplateError
from peft import PeftConfig, PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from trl.chat_template_utils import get_training_chat_template

from collabtrain.errors import UsageError
from collabtrain.models.adapter_weights import fit_vocabulary
from collabtrain.models.adapters import DEFAULT
from collabtrain.models.chat import ChatEncoder, require_chat_template
from collabtrain.models.loading import adapter_config, base_revision, has_file, is_adapter, load_model, load_tokenizer
from collabtrain.models.methods import require_trainable, without_dropout
from collabtrain.models.playing import adapter_tokenizer, find_base
from collabtrain.models.towers import for_text_only
from collabtrain.players.loading import model_folder, trained_with
from collabtrain.training.config import CollabConfig, recorded_job
from collabtrain.training.reuse import as_new
from collabtrain.training.roles import seat_roles

Model: TypeAlias = PreTrainedModel | PeftModel


def begin_from_adapter(model: str | Model, args: CollabConfig) -> str | Model:
    """If `model` names an adapter, makes that `args.init_adapter` and returns its base model's name; else `model`."""
    if not isinstance(model, str):
        return model
    if args.init_adapter and model == adapter_config(model_folder(args.init_adapter)).base_model_name_or_path:
        return _recorded_base(args.init_adapter)
    folder = model_folder(model)
    if not is_adapter(folder):
        return model
    if args.init_adapter and _located(model_folder(args.init_adapter)) != _located(folder):
        raise UsageError(f"{model} and {args.init_adapter} are both adapters, but training begins from one. Name one.")
    args.init_adapter = args.init_adapter or model
    return _recorded_base(model)


def _recorded_base(adapter: str) -> str:
    return find_base(model_folder(adapter), fix=f"with --model_name_or_path, beside --init_adapter {adapter}")[0]


def _located(name: str) -> str:
    """An adapter records its base, and must find it from any working directory."""
    return str(Path(name).resolve()) if name and Path(name).exists() else name


def inherit_roles(args: CollabConfig, seats: int) -> list[str] | None:
    """The roles of `init_adapter`, if it has several. They become the run's, unless it names its own."""
    saved = trained_with(args.init_adapter).get("roles", []) if args.init_adapter else []
    if len(set(saved)) < 2:
        return None
    if len(saved) != seats:
        raise UsageError(f"{args.init_adapter} has roles for {len(saved)} seats, not {seats}. Name one role's folder.")
    if args.warm_start_steps:
        raise UsageError(f"A warm start trains one adapter, but {args.init_adapter} has several. Leave it out.")
    args.roles = args.roles or saved
    roles = seat_roles(args.roles, args.frozen_seats, seats)
    if len(set(zip(roles, saved, strict=True))) > len(set(roles)):
        raise UsageError(f"--roles would join seats that differ in {args.init_adapter}, whose roles are {saved}.")
    return saved


def prepare_model(
    model: str | Model, tokenizer: PreTrainedTokenizerBase | None, peft_config: PeftConfig | None, args: CollabConfig
) -> tuple[Model, PreTrainedTokenizerBase, PeftConfig | None]:
    """The model, tokenizer and adapter config to give TRL."""
    if not isinstance(model, str):
        model = as_new(model)
    name = _located(model if isinstance(model, str) else model.config.name_or_path)
    if args.init_adapter:
        peft_config = _config_to_go_on_with(args.init_adapter, name)
        tokenizer = tokenizer or adapter_tokenizer(model_folder(args.init_adapter), args.trust_remote_code)
    if isinstance(model, PeftModel) == (peft_config is not None):
        raise UsageError(
            "Give either a model that is already a PeftModel, or a peft_config or init_adapter: "
            "only adapters are trained."
        )
    if isinstance(model, PeftModel) and list(model.peft_config) != [DEFAULT]:
        raise UsageError(f"The PeftModel must have one adapter, named {DEFAULT!r}. For more, set `roles`.")
    require_trainable(peft_config or _config_of(model), args.init_adapter or "The adapter")
    revision = peft_config.revision if peft_config else None
    options = {"dtype": "float32", "trust_remote_code": args.trust_remote_code, "revision": revision}
    options |= args.model_init_kwargs or {}
    tokenizer = tokenizer or load_tokenizer(
        model if isinstance(model, str) else name, options["revision"], args.trust_remote_code
    )
    require_chat_template(tokenizer)
    if any(args.thinking_tokens) and not args.init_adapter:
        tokenizer = _keeping_thoughts(tokenizer, Path(args.output_dir))
    if isinstance(model, str):
        model = load_model(name, **options)
        args.model_init_kwargs = None
    if args.init_adapter and fit_vocabulary(model, model_folder(args.init_adapter), tokenizer):
        model.carries_embeddings = True  # even where the adapter saved no rows for its new tokens
    _keep_4bit_layout(model)
    if peft_config is not None:
        # TRL turns LoRA's dropout off in the layers, and runs are told apart by this config.
        peft_config = without_dropout(peft_config, but="lora_dropout")
        peft_config.revision = revision or base_revision(model)
        if not args.init_adapter and not _began_on_towers(args):
            peft_config = for_text_only(peft_config, model)
    return model, tokenizer, peft_config


def _keeping_thoughts(tokenizer: PreTrainedTokenizerBase, run: Path) -> PreTrainedTokenizerBase:
    """With TRL's training template, if that keeps earlier thoughts, so that a dialogue is one row and computed once."""
    changed = copy.deepcopy(tokenizer)
    try:
        changed.chat_template = get_training_chat_template(tokenizer) or tokenizer.chat_template
    except (ValueError, TemplateError):  # TRL has none for this model
        return tokenizer
    # A resumed run goes on with the template that it has saved beside its weights.
    saved = next(run.rglob("chat_template.jinja"), None) if recorded_job(run) else None
    began_without = saved is not None and saved.read_text(encoding="utf-8") == tokenizer.chat_template
    return changed if ChatEncoder(changed).keeps_thoughts and not began_without else tokenizer


def _began_on_towers(args: CollabConfig) -> bool:
    """A resumed run goes on with the adapter that it has, even if that covers a vision tower."""
    adapter = recorded_job(args.output_dir).get("adapter")
    return adapter is not None and not isinstance(adapter.get("exclude_modules"), str)


def _config_of(model: PeftModel) -> PeftConfig:
    return model.peft_config[DEFAULT]


def _config_to_go_on_with(adapter: str, base: str) -> PeftConfig:
    """`base` may take the place of the model that the adapter records only if that one is gone."""
    config = adapter_config(model_folder(adapter))
    recorded = config.base_model_name_or_path
    if recorded and _located(recorded) != base:
        if has_file(recorded, "config.json", config.revision):
            raise UsageError(f"{adapter} was trained on {recorded}, not {base}. Use that model.")
        config.revision = None
    config.base_model_name_or_path = base
    config.inference_mode = False
    return config


def _keep_4bit_layout(model: Model) -> None:
    """On a CPU with AVX512-BF16, sampling would make bitsandbytes repack the weights for a kernel with no backward."""
    for layer in model.modules():
        if getattr(layer, "support_avx512bf16_for_cpu", False):
            layer.support_avx512bf16_for_cpu = False
