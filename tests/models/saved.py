"""Adapters as people save them with plain PEFT, and what plain PEFT makes of them."""

import json
from pathlib import Path

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.sampler import Continuation
from tests import tiny

TARGETS = ["q_proj", "down_proj"]
IDS = torch.tensor([[1, 2, 3, 4, 5]])


def lora(**settings):
    return LoraConfig(**{"r": 4, "task_type": "CAUSAL_LM", "target_modules": TARGETS} | settings)


def save(base, folder, config=None, change_base=None, seed=0, **options):
    """An adapter whose weights have moved from where they began. Returns its folder and the model that was saved."""
    model = AutoModelForCausalLM.from_pretrained(base)
    torch.manual_seed(seed)
    if change_base:
        change_base(model)
    model = get_peft_model(model, config or lora())
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder, **options)
    return str(folder), model.eval()


def save_with_tokens(base, folder, config=None, multiple=None, **options):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["<north>", "<south>"])
    tokenizer.save_pretrained(folder)

    def resize(model):
        model.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=multiple, mean_resizing=False)

    return save(base, folder, config, resize, **options)


def plain(base, folder):
    return PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), folder)


def reconfigure(folder, **settings):
    path = Path(folder, "adapter_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def assert_same_logits(model, reference):
    torch.testing.assert_close(model(input_ids=IDS).logits, reference(input_ids=IDS).logits, atol=1e-4, rtol=0)


def assert_samples_like(model, reference, **options):
    """Through the merged layers and the prefix tree, unless `options` say otherwise."""
    batch = [Continuation(prompt, 2, 1.0, 0, lambda ids: False) for prompt in ([1, 2, 3, 4], [1, 2, 9])]
    ModelSampler(model, **options).sample(batch)
    for drawn in batch:
        logits = reference(input_ids=torch.tensor([drawn.prompt + drawn.ids])).logits[0, -3:-1].detach()
        expected = logits.log_softmax(-1)[[0, 1], drawn.ids]
        torch.testing.assert_close(torch.tensor(drawn.logprobs), expected, atol=1e-4, rtol=0)
