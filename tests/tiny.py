"""Tiny random models of real architectures, with their real chat templates."""

import functools
from importlib.resources import files

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from collabenvs.maze import LEVELS
from collabtrain import CollabConfig, CollabTrainer
from collabtrain.models.chat import ChatEncoder
from collabtrain.rl.demonstrations import demonstrations
from collabtrain.rl.mix import read_mix
from collabtrain.runs.parts import lesson_for

CHATML = ("<|im_start|>", "<|im_end|>")
GEMMA = ("<start_of_turn>", "<end_of_turn>")
FAMILIES = {
    "llama": ("smollm2", CHATML, {}),
    "qwen3": ("qwen3", CHATML, {}),
    "qwen2": ("qwen2_5", CHATML, {}),
    "mistral": ("smollm2", CHATML, {"sliding_window": None}),
    "smollm3": ("smollm2", CHATML, {}),
    "granite": ("smollm2", CHATML, {"logits_scaling": 4.0}),
    "olmo2": ("smollm2", CHATML, {}),
    "gemma": ("gemma", GEMMA, {}),
    "gemma3_text": ("gemma3", GEMMA, {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}),
    "lfm2": ("smollm2", CHATML, {"layer_types": ["conv", "full_attention"]}),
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
    template, (opener, closer), _ = FAMILIES[family]
    result = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(_vocabulary()))
    # As in Gemma, the end of a turn is not the tokenizer's EOS; as in SmolLM2, padding is.
    eos = "<eos>" if closer == GEMMA[1] else closer
    result.add_special_tokens({"bos_token": "<bos>", "eos_token": eos, "pad_token": eos})
    result.add_tokens([opener, closer], special_tokens=True)
    if family == "qwen3":
        result.add_tokens(["<think>", "</think>"])
    result.chat_template = (files("trl") / "chat_templates" / f"{template}.jinja").read_text()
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
    config = AutoConfig.for_model(family, vocab_size=len(words), **ids, **(sizes | FAMILIES[family][2] | settings))
    return AutoModelForCausalLM.from_config(config).eval()


def lora(**settings):
    return LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM", **settings)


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
    return demonstrations(read_mix(game, args.mix), ChatEncoder(tokenizer()), lesson_for(args), count)


def weights(model):
    return torch.cat([weight.detach().flatten() for name, weight in model.named_parameters() if "lora" in name])
