"""The names of the training flags, so that a misspelt one is refused without the seconds that importing TRL takes.

Add a new setting here too. `tests/test_flag_names.py` holds these lists to the parser's.
"""

from collections.abc import Sequence

from collabtrain.errors import refuse_all, unknown
from collabtrain.records.migrate import REPLACEMENTS

WORKING = """
accelerator_config activation_checkpointing activation_checkpointing_kwargs adam_beta1 adam_beta2 adam_epsilon agent
algo answer attn_implementation average_tokens_across_devices batch_eval_metrics beta bf16 bnb_4bit_quant_storage
bnb_4bit_quant_type cache_tokens config cpu_bf16 credit critic_learning_rate critic_steps dataloader_in_order
dataloader_multiprocessing_context dataloader_persistent_workers dataloader_pin_memory dataloader_prefetch_factor
dataset_config dataset_name ddp_backend ddp_broadcast_buffers ddp_bucket_cap_mb ddp_find_unused_parameters
ddp_static_graph ddp_timeout debug delta disable_tqdm do_train dtype enable_jit_checkpoint epsilon epsilon_high
eval_do_concat_batches eval_seed eval_steps eval_use_gather_object even_situations final_settings fixed_seats fp16
frozen_seats full_determinism game_args gamma gradient_checkpointing gradient_checkpointing_kwargs hard_share hard_skip
hub_model_id hub_private_repo hub_token ignore_data_skip importance_sampling_level include_for_metrics init_adapter
judge label_names lam lead_in learning_rate length_column_name level liger_kernel_config listener_answer_weight
listener_message_weight load_in_4bit load_in_8bit local_rank log_completions log_level
log_level_replica log_on_each_node logging_first_step logging_nan_inf_filter logging_steps logging_strategy lora_alpha
lora_modules_to_save lora_r lora_target_modules lora_target_parameters lora_task_type loss_type lr_scheduler_kwargs
lr_scheduler_type max_completion_length max_forks max_grad_norm max_steps mix model_init_kwargs model_name_or_path
model_revision no_average_tokens_across_devices no_dataloader_in_order no_dataloader_pin_memory
no_eval_do_concat_batches no_log_on_each_node no_logging_nan_inf_filter no_share_prefixes no_skip_memory_metrics
no_use_bias_correction_kl no_vllm_importance_sampling_correction num_generations num_iterations optim optim_args
optim_target_modules output_dir partners patience per_device_eval_batch_size per_device_train_batch_size preset probe
program project prompts push_to_hub refill_rounds remove_unused_columns report_to
restore_callback_states_from_checkpoint resume_from_checkpoint reward_funcs reward_weights roles rollout_server rubric
run_name save_steps save_strategy save_total_limit scale_rewards scorer seat_max_tokens seed share_prefixes
skip_memory_metrics snapshot_steps solo_program solo_share tasks_per_step teacher temperature test_episodes tf32
thinking_tokens threads tokens_per_batch trackio_bucket_id trackio_space_id trackio_static_space_id trust_remote_code
twin_steps use_bias_correction_kl use_bnb_nested_quant use_cache use_cpu use_dora use_rslora use_vllm
validation_episodes views vllm_gpu_memory_utilization vllm_group_port vllm_importance_sampling_clip_max
vllm_importance_sampling_clip_min vllm_importance_sampling_correction vllm_importance_sampling_mode
vllm_max_model_length vllm_mode vllm_model_impl vllm_server_base_url vllm_server_host vllm_server_port
vllm_server_timeout vllm_tensor_parallel_size warm_start_batch_size warm_start_best_share warm_start_bf16
warm_start_curriculum warm_start_episodes warm_start_hard_share warm_start_learning_rate warm_start_optim
warm_start_roles warm_start_samples warm_start_solo_script warm_start_solo_share warm_start_steps warm_start_team_script
warmup_steps weight_decay window wording
""".split()  # noqa: SIM905
REFUSED = """
auto_find_batch_size bf16_full_eval cache_implementation cast_lm_head_to_fp32 chat_template_kwargs data_seed
dataloader_drop_last dataloader_num_workers deepspeed disable_dropout do_eval do_predict ds3_gather_for_generation
entropy_coef entropy_coef_delta entropy_coef_max entropy_coef_min entropy_target eval_accumulation_steps eval_delay
eval_on_start eval_strategy fp16_full_eval fsdp fsdp_config generation_batch_size generation_kwargs
gradient_accumulation_steps greater_is_better hub_always_push hub_revision hub_strategy include_num_input_tokens_seen
label_smoothing_factor load_best_model_at_end log_completions_hub_repo log_multimodal log_unique_prompts lora_dropout
mask_truncated_completions max_tool_calling_iterations metric_for_best_model min_p multi_objective_aggregation
neftune_noise_alpha no_disable_dropout no_ds3_gather_for_generation no_log_multimodal no_shuffle_dataset no_use_peft
num_completions_to_print num_generations_eval num_train_epochs off_policy_mask_threshold pad_to_multiple_of
parallelism_config prediction_loss_only ref_model_mixup_alpha ref_model_sync_steps repetition_penalty
router_aux_loss_coef sapo_temperature_neg sapo_temperature_pos save_on_each_node save_only_model shuffle_dataset
steps_per_generation sync_ref_model top_entropy_quantile top_k top_p torch_compile torch_compile_backend
torch_compile_mode torch_empty_cache_steps train_sampling_strategy transformers_continuous_batching_config
use_adaptive_entropy use_liger_kernel use_peft use_transformers_continuous_batching use_transformers_paged vespo_k_neg
vespo_k_pos vespo_lambda_neg vespo_lambda_pos vllm_enable_sleep_mode vllm_importance_sampling_cap
vllm_structured_outputs_regex
""".split()  # noqa: SIM905
# Older recipes have these, and the nearest name would mislead.
_FORMER = {
    "torch_dtype": "It is now called dtype.",
    "warmup_ratio": "Give the same ratio as warmup_steps.",
    "max_prompt_length": "Prompts are never cut. Leave it out.",
    "overwrite_output_dir": "A run is never overwritten. Leave it out.",
    "system_prompt": "The game writes the prompts. Change its wording with --prompts.",
    **REPLACEMENTS,
}


def refuse_misspelt(argv: Sequence[str]) -> None:
    """All such flags together."""
    names = [word[2:].partition("=")[0].replace("-", "_") for word in argv if word.startswith("--")]
    known = {*WORKING, *REFUSED, "help_all"}
    # To argparse, a word with a space in it is a value.
    refuse_all([unknown_setting(name, dashes="--") for name in names if name not in known and " " not in name])


def unknown_setting(name: str, dashes: str = "") -> str:
    """The fault of a name that is no setting. A refused setting is never suggested."""
    kind = "flag" if dashes else "setting"
    if name in _FORMER:
        return f"Unknown {kind} {dashes + name!r}. {_FORMER[name]}"
    working = [dashes + flag for flag in WORKING if not flag.startswith("no_")]
    return str(unknown(kind, dashes + name, working, listed_by="--help-all"))
