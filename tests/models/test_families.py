"""A tiny random model of each family trains for a step, and its adapter is evaluated."""

import json

import pytest
import torch
from peft import PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from collabtrain import CollabConfig, CollabTrainer, evaluate, load_player
from collabtrain.models.towers import for_text_only, tower_names
from collabtrain.training import origins
from tests import tiny
from tests.models.test_fast_paths import plain_logprobs
from tests.toy import Chorus, play

QUICK = ["gemma4", "gpt_oss"]
SLOW = ["llama3", "qwen3", "qwen3_moe", "qwen3_5_text", "gemma3", "gemma4_text", "ministral3", "mixtral", "phi3"]


def by_length(completions, **unused):
    """A random model earns no reward, so its groups would tie."""
    return [float(len(str(completion))) for completion in completions]


def trainer_for(model, folder, peft_config, tokenizer=None, **settings):
    budget = {"max_steps": 1, "tasks_per_step": 1, "num_generations": 3, "max_completion_length": 4, "hard_share": 0}
    args = CollabConfig(output_dir=str(folder), disable_tqdm=True, learning_rate=0.01, **budget | settings)
    return CollabTrainer(model, Chorus(), args, peft_config, tokenizer, reward_funcs=[by_length])


def adapted_layers(model):
    return [name for name, module in model.named_modules() if hasattr(module, "lora_A")]


@pytest.mark.parametrize("family", [*QUICK, *(pytest.param(family, marks=pytest.mark.slow) for family in SLOW)])
def test_a_family_trains_and_evaluates(family, tmp_path):
    base = tiny.save(family, tmp_path / "base")
    trainer = trainer_for(base, tmp_path / "run", tiny.lora(), warm_start_steps=1, warm_start_batch_size=2)
    with trainer.claim_output(None):
        trainer.warm_start()
        before = {name: weight.clone() for name, weight in trainer.model.named_parameters() if weight.requires_grad}
        trainer.train()
    # A weight with no gradient would stop DDP.
    assert before and [name for name in before if trainer.model.get_parameter(name).equal(before[name])] == []

    adapter = str(tmp_path / "run" / "checkpoint-1")
    player = load_player(adapter, 1.0, 4, (3, 0))
    results = evaluate(Chorus(), player, episodes=2)
    assert results["details"]["team"]["scored"] == 2
    assert results["players"][0].get("template_date") == ("2024-07-26" if family in ("llama3", "gpt_oss") else None)

    plain = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), adapter)
    for turn in play(Chorus(), [player] * 4)[0].turns[:2]:  # with thinking, and without
        tokens = turn.tokens
        expected = plain_logprobs(plain, tokens.prompt + tokens.completion)[-len(tokens.completion) :].detach()
        sampled = torch.tensor(tokens.sampled)
        torch.testing.assert_close(torch.tensor(tokens.logprobs)[sampled], expected[sampled], atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", ["gemma3", "gemma4"])
@pytest.mark.parametrize("excluded", [None, ["layers.0.mlp.up_proj"], r".*\.0\.mlp\.up_proj"])
def test_a_new_adapter_leaves_the_towers_alone(family, excluded):
    config = tiny.lora(exclude_modules=excluded)
    everywhere = adapted_layers(get_peft_model(tiny.model(family), tiny.lora(exclude_modules=excluded)))
    model = tiny.model(family)
    in_text = adapted_layers(get_peft_model(model, for_text_only(config, model)))
    assert in_text == [name for name in everywhere if ".language_model." in name] != everywhere
    assert config.exclude_modules == tiny.lora(exclude_modules=excluded).exclude_modules


def test_named_targets_leave_the_towers_alone_too(tmp_path):
    trainer = trainer_for(tiny.model("gemma3"), tmp_path, tiny.lora(["q_proj"]), tiny.tokenizer("gemma3"))
    assert [".language_model." in name for name in adapted_layers(trainer.model)] == [True, True]
    assert not trainer.args.ddp_find_unused_parameters


def test_a_text_model_has_no_tower():
    assert tower_names(tiny.model("gemma3_text")) == []


@pytest.mark.parametrize("excluded", [None, "kept"], ids=["first release", "since"])
def test_a_run_goes_on_with_the_adapter_that_it_began_with(tmp_path, excluded):
    (tmp_path / "job.json").write_text(
        json.dumps({"format": 1, "settings": {}, "adapter": {"exclude_modules": excluded}})
    )
    args = CollabConfig(output_dir=str(tmp_path))
    _, _, config = origins.prepare_model(tiny.model("gemma3"), tiny.tokenizer("gemma3"), tiny.lora(), args)
    assert (config.exclude_modules is None) == (excluded is None)


def test_ddp_is_told_of_an_adapter_that_was_made_on_a_tower(tmp_path):
    trainer = trainer_for(tiny.adapted("gemma3"), tmp_path, None, tiny.tokenizer("gemma3"))
    assert trainer.args.ddp_find_unused_parameters
