"""What training starts from: a base model with a new adapter, or an adapter that exists."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from peft import PeftModel
from transformers import PreTrainedModel

from collabtrain.errors import UsageError
from collabtrain.models.adapters import DEFAULT
from collabtrain.models.chat import require_chat_template
from collabtrain.models.loading import adapter_config, base_revision, is_adapter, load_model, load_tokenizer
from collabtrain.players.loading import model_folder, trained_with
from collabtrain.training.config import CollabConfig
from collabtrain.training.roles import seat_roles


def begin_from_adapter(model: str | PreTrainedModel | PeftModel, args: CollabConfig) -> Any:
    """If `model` names an adapter, makes that `args.init_adapter` and returns its base model's name; else `model`."""
    if not isinstance(model, str) or not is_adapter(folder := model_folder(model)):
        return model
    if args.init_adapter and Path(model_folder(args.init_adapter)).resolve() != Path(folder).resolve():
        raise UsageError(f"{model} and {args.init_adapter} are both adapters, but training begins from one. Name one.")
    args.init_adapter = args.init_adapter or model
    return adapter_config(folder).base_model_name_or_path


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


def prepare_model(model: Any, tokenizer: Any, peft_config: Any, args: CollabConfig) -> tuple[Any, Any, Any]:
    """The model, tokenizer and adapter config to give TRL."""
    name = model if isinstance(model, str) else model.config.name_or_path
    # An adapter records its base, and must find it from any working directory.
    name = str(Path(name).resolve()) if name and Path(name).exists() else name
    if args.init_adapter:
        peft_config = replace(adapter_config(model_folder(args.init_adapter)), inference_mode=False)
        if (base := peft_config.base_model_name_or_path) and base != name:
            raise UsageError(f"{args.init_adapter} was trained on {base}, not {name}. Use that model.")
    if isinstance(model, PeftModel) == (peft_config is not None):
        raise UsageError(
            "Give either a model that is already a PeftModel, or a peft_config or init_adapter: "
            "only adapters are trained."
        )
    if isinstance(model, PeftModel) and list(model.peft_config) != [DEFAULT]:
        raise UsageError(f"The PeftModel must have one adapter, named {DEFAULT!r}. For more, set `roles`.")
    revision = peft_config.revision if peft_config else None
    options = {"dtype": "float32", "trust_remote_code": args.trust_remote_code, "revision": revision}
    options |= args.model_init_kwargs or {}
    tokenizer = tokenizer or load_tokenizer(
        model if isinstance(model, str) else name, options["revision"], args.trust_remote_code
    )
    require_chat_template(tokenizer)
    if isinstance(model, str):
        model, args.model_init_kwargs = load_model(name, **options), None
    _keep_4bit_layout(model)
    if peft_config is not None:
        peft_config = replace(peft_config, revision=revision or base_revision(model))
    return model, tokenizer, peft_config


def _keep_4bit_layout(model: Any) -> None:
    """On a CPU with AVX512-BF16, sampling would make bitsandbytes repack the weights for a kernel with no backward."""
    for layer in model.modules():
        if getattr(layer, "support_avx512bf16_for_cpu", False):
            layer.support_avx512bf16_for_cpu = False
