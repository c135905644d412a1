"""Several trainers in one process, as in a notebook. Each finds the model and Accelerate as if it were the first."""

import copy
import itertools
import re

from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import extract_model_from_parallel
from peft import PeftModel
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils.other import AuxiliaryTrainingWrapper
from transformers import PreTrainedModel, TrainingArguments

from collabtrain.errors import UsageError
from collabtrain.models.methods import base_change

_FROZEN_COPY = re.compile(r"(start|snapshots)_\d+")  # as `Roles.copies` names them


def take_over_accelerate(args: TrainingArguments) -> None:
    """Accelerate has one precision for the whole process, and every new config clears it."""
    if AcceleratorState._shared_state.get("_mixed_precision") != args.mixed_precision:
        AcceleratorState._reset_state()
        Accelerator(mixed_precision=args.mixed_precision, cpu=args.use_cpu)


def as_new(model: PreTrainedModel | PeftModel) -> PreTrainedModel | PeftModel:
    """Without what an earlier trainer left in it. A `PeftModel` keeps its adapter, to be trained further."""
    if isinstance(model, PeftModel):
        for name in list(filter(_FROZEN_COPY.fullmatch, model.peft_config)):
            model.delete_adapter(name)
        return extract_model_from_parallel(model, keep_fp32_wrapper=False)
    if not any(isinstance(module, BaseTunerLayer) for module in model.modules()):
        return model
    if getattr(model, "_hf_peft_config_loaded", False):
        raise UsageError("The model was loaded with an adapter. Pass its base model, and the adapter as init_adapter.")
    if any(map(base_change, model.peft_config.values())):
        raise UsageError("An earlier adapter has changed this model's own weights. Load the model again.")
    return _without_adapters(model)


def _without_adapters(model: PreTrainedModel) -> PreTrainedModel:
    """PEFT puts its layers into the model that it wraps. They stay the earlier trainer's: only weights are shared."""
    shared = {id(tensor): tensor for tensor in itertools.chain(model.parameters(), model.buffers())}
    bare = copy.deepcopy(model, shared)
    del bare.peft_config
    vars(bare).pop("forward", None)  # TRL's wrapper, which would call the original
    for parent in list(bare.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, BaseTunerLayer):
                setattr(parent, name, child.get_base_layer())
            elif isinstance(child, AuxiliaryTrainingWrapper):
                setattr(parent, name, child.original_module)
    return bare
