"""Tiny random models of real architectures, with chat templates in their families' markup."""

import functools
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from collabenvs.maze import LEVELS
from collabtrain import CollabConfig, CollabTrainer
from collabtrain.models.chat import ChatEncoder
from collabtrain.rl.demonstrations import demonstrations
from collabtrain.rl.mix import read_mix
from collabtrain.training.components import sft_data_for


class Chat(NamedTuple):
    template: object  # a file
    eos: str
    markers: tuple[str, ...]
    plain_tokens: tuple[str, ...] = ()  # added, but not special


def from_trl(name):
    return files("trl") / "chat_templates" / f"{name}.jinja"


def written(name):
    return Path(__file__).with_name("chat_templates") / f"{name}.jinja"


# In Gemma, the end of a turn is not the tokenizer's EOS; as in SmolLM2, padding always is.
CHATML = Chat(from_trl("smollm2"), "<|im_end|>", ("<|im_start|>", "<|im_end|>"))
QWEN3 = CHATML._replace(template=from_trl("qwen3"), plain_tokens=("<think>", "</think>"))
GEMMA = Chat(from_trl("gemma"), "<eos>", ("<start_of_turn>", "<end_of_turn>"))
GEMMA3 = GEMMA._replace(template=from_trl("gemma3"))
GEMMA4 = Chat(written("gemma4"), "<eos>", ("<|turn>", "<turn|>", "<|think|>", "<|channel>", "<channel|>"))
LLAMA3 = Chat(written("llama3"), "<|eot_id|>", ("<|start_header_id|>", "<|end_header_id|>"))
MISTRAL3 = Chat(
    written("mistral3"), "</s>", ("[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[INST]", "[/INST]", "[THINK]", "[/THINK]")
)
PHI4 = Chat(written("phi4"), "<|endoftext|>", ("<|system|>", "<|user|>", "<|assistant|>", "<|end|>"))
HARMONY = Chat(written("gpt_oss"), "<|return|>", ("<|start|>", "<|channel|>", "<|message|>", "<|end|>"))

WINDOWED = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
GEMMA4_TEXT = WINDOWED | {
    "num_hidden_layers": 4,
    "layer_types": WINDOWED["layer_types"] * 2,
    "num_kv_shared_layers": 2,
    "global_head_dim": 16,
    "vocab_size_per_layer_input": 640,
    "hidden_size_per_layer_input": 8,
}
QWEN3_5 = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "rope_parameters": {"rope_theta": 1e4, "partial_rotary_factor": 1.0, "mrope_section": [2, 1, 1]},
}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
# The settings are the language model's, but for a `vision_config`, which puts a tower beside it.
FAMILIES = {
    "llama": (CHATML, {}),
    "llama3": (LLAMA3, {"model_type": "llama", "tie_word_embeddings": True}),
    "qwen2": (CHATML._replace(template=from_trl("qwen2_5")), {}),
    "qwen3": (QWEN3, {}),
    "qwen3_moe": (QWEN3, EXPERTS | {"moe_intermediate_size": 16}),
    "qwen3_5_text": (QWEN3._replace(template=written("qwen3_5")), QWEN3_5),
    "mistral": (CHATML, {"sliding_window": None}),
    "ministral3": (MISTRAL3, {}),
    "mixtral": (MISTRAL3, EXPERTS | {"output_router_logits": True}),  # as some checkpoints were saved
    "smollm3": (CHATML, {}),
    "granite": (CHATML, {"logits_scaling": 4.0}),
    "olmo2": (CHATML, {}),
    "phi3": (PHI4, {}),  # the architecture of Phi-4
    "gemma": (GEMMA, {}),
    "gemma3_text": (GEMMA3, WINDOWED),
    "gemma3": (GEMMA3, WINDOWED | {"vision_config": VISION | {"image_size": 32}}),
    "gemma4_text": (GEMMA4, GEMMA4_TEXT),
    "gemma4": (GEMMA4, GEMMA4_TEXT | {"vision_config": VISION | {"num_key_value_heads": 2, "head_dim": 8}}),
    "gpt_oss": (HARMONY, WINDOWED | EXPERTS),
    "lfm2": (CHATML, {"layer_types": ["conv", "full_attention"]}),
}


@functools.cache
def _vocabulary():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    text = [text for level in LEVELS[:2] for text in level.wording.values()]
    text += [
        "Move up\nMove down\nMove left\nMove right\nNo, up back is wall open\nPartner:\nuser\nassistant\nsystem"
    ] * 9
    trainer = trainers.BpeTrainer(
        vocab_size=600, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(text, trainer)
    return tokenizer.to_str()


def tokenizer(family="llama"):
    chat, _ = FAMILIES[family]
    result = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(_vocabulary()))
    result.add_special_tokens({"bos_token": "<bos>", "eos_token": chat.eos, "pad_token": chat.eos})
    result.add_tokens(list(chat.markers), special_tokens=True)
    result.add_tokens(list(chat.plain_tokens))
    result.chat_template = chat.template.read_text()
    return result


def model(family="llama", **settings):
    words = tokenizer(family)
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "head_dim": 8,
        "initializer_range": 0.1,
    }
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 4096}
    ids = {"eos_token_id": words.eos_token_id, "pad_token_id": words.pad_token_id, "bos_token_id": words.bos_token_id}
    torch.manual_seed(0)
    settings = {"vocab_size": len(words)} | ids | sizes | FAMILIES[family][1] | settings
    if vision := settings.pop("vision_config", None):
        settings = {"text_config": settings, "vision_config": vision}
    config = AutoConfig.for_model(settings.pop("model_type", family), **settings)
    return AutoModelForCausalLM.from_config(config).eval()


def lora(target_modules="all-linear", **settings):
    return LoraConfig(r=8, lora_alpha=16, target_modules=target_modules, task_type="CAUSAL_LM", **settings)


def adapted(family="llama"):
    """With an adapter that is not the identity."""
    return get_peft_model(model(family), lora(init_lora_weights=False))


def save(family, folder):
    model(family).save_pretrained(folder)
    tokenizer(family).save_pretrained(folder)
    return str(folder)


def trainer(game, folder, family="llama", kind=CollabTrainer, parts=None, **settings):
    defaults = {"max_steps": 1, "tasks_per_step": 2, "num_generations": 4, "max_completion_length": 4, "hard_share": 0}
    args = CollabConfig(output_dir=str(folder), disable_tqdm=True, **(defaults | settings))
    return kind(adapted(family), game, args, processing_class=tokenizer(family), **parts or {})


def shown(game, args, count):
    """The rows of a warm start."""
    return demonstrations(read_mix(game, args.mix), ChatEncoder(tokenizer()), sft_data_for(args), count)


def weights(model):
    return torch.cat([weight.detach().flatten() for name, weight in model.named_parameters() if "lora" in name])
