"""TRL's and Transformers' settings that this trainer cannot honour. Changing one is refused, with a fix."""

from dataclasses import fields

from transformers import TrainingArguments
from trl import GRPOConfig

# Of GRPO's own settings, only these have an effect here.
_GRPO_HONOURED = (
    "beta",
    "delta",
    "epsilon",
    "epsilon_high",
    "importance_sampling_level",
    "log_completions",
    "loss_type",
    "max_completion_length",
    "model_init_kwargs",
    "num_generations",
    "num_iterations",
    "reward_weights",
    "scale_rewards",
    "temperature",
    "trust_remote_code",
    "use_bias_correction_kl",
    "use_vllm",
    "vllm_gpu_memory_utilization",
    "vllm_group_port",
    "vllm_importance_sampling_clip_max",
    "vllm_importance_sampling_clip_min",
    "vllm_importance_sampling_correction",
    "vllm_importance_sampling_mode",
    "vllm_max_model_length",
    "vllm_mode",
    "vllm_model_impl",
    "vllm_server_base_url",
    "vllm_server_host",
    "vllm_server_port",
    "vllm_server_timeout",
    "vllm_tensor_parallel_size",
)
# Of the Trainer's, all have an effect but these, and those in `_FIXES`.
_TRAINER_REFUSED = (
    "auto_find_batch_size",
    "bf16_full_eval",
    "dataloader_drop_last",
    "dataloader_num_workers",
    "deepspeed",
    "do_eval",
    "do_predict",
    "eval_accumulation_steps",
    "eval_delay",
    "eval_on_start",
    "fp16_full_eval",
    "fsdp",
    "fsdp_config",
    "greater_is_better",
    "hub_always_push",
    "hub_revision",
    "include_num_input_tokens_seen",
    "label_smoothing_factor",
    "metric_for_best_model",
    "neftune_noise_alpha",
    "parallelism_config",
    "prediction_loss_only",
    "save_on_each_node",
    "save_only_model",
    "torch_compile",
    "torch_compile_backend",
    "torch_compile_mode",
    "torch_empty_cache_steps",
    "train_sampling_strategy",
    "use_liger_kernel",
)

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
_GRPO_ONLY = {field.name for field in fields(GRPOConfig)} - {field.name for field in fields(TrainingArguments)}
UNSUPPORTED = frozenset(_GRPO_ONLY.difference(_GRPO_HONOURED).union(_TRAINER_REFUSED, _FIXES))


def refusal(name: str) -> str:
    return f"--{name} is not supported. {_FIXES.get(name, 'Leave it out.')}"
