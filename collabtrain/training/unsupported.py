"""TRL's and Transformers' settings that this trainer cannot honour. Changing one is refused, with a fix."""

from dataclasses import fields

from transformers import TrainingArguments
from trl import GRPOConfig

from collabtrain.training.flag_names import REFUSED, WORKING

_STEP_SIZE = "Set the size of a step with --tasks_per_step, and its memory with --tokens_per_batch."
_SOFTMAX = "The loss assumes samples from the plain softmax; use --temperature."
_FIXES = {
    **dict.fromkeys(("gradient_accumulation_steps", "generation_batch_size", "steps_per_generation"), _STEP_SIZE),
    **dict.fromkeys(("top_k", "top_p", "min_p", "repetition_penalty", "generation_kwargs"), _SOFTMAX),
    "num_train_epochs": "Tasks are generated, so there are no epochs; use --max_steps.",
    "eval_strategy": "Validation runs every --eval_steps.",
    "load_best_model_at_end": "A run's adapter/ is always its best checkpoint on validation.",
    "vllm_enable_sleep_mode": "vLLM keeps its share of the GPU; set it with --vllm_gpu_memory_utilization.",
    "chat_template_kwargs": "Turn thinking on with --thinking_tokens.",
    "hub_strategy": "A run is published once, at its end.",
    "data_seed": "Training tasks follow --seed.",
}
_TRAINERS = {field.name for field in fields(TrainingArguments)}
_GRPO_ONLY = {field.name for field in fields(GRPOConfig)} - _TRAINERS
# A setting that is newer than our lists has an effect if it is the Trainer's, and none if it is GRPO's.
UNSUPPORTED = frozenset(_GRPO_ONLY.difference(WORKING) | _TRAINERS.intersection(REFUSED))


def refusal(name: str) -> str:
    return f"--{name} is not supported. {_FIXES.get(name, 'Leave it out.')}"
