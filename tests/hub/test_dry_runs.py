"""What a dry run writes for adapters from elsewhere. None of this needs a Hub."""

import json

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from ruamel.yaml import YAML
from transformers import AutoModelForCausalLM

from collabtrain import UsageError, load_game, publish
from collabtrain.hub.recipe import Recipe
from collabtrain.records.files import read_json
from tests import tiny
from tests.models import saved
from tests.models.saved import assert_same_logits, lora, plain, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PEFT's, on the odd adapters that are made here


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tied")
    tiny.model(tie_word_embeddings=True).save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["lm_head"]},
        {"target_modules": ["embed_tokens"]},
        {"target_modules": ["embed_tokens", "lm_head"], "ensure_weight_tying": True},
        {"modules_to_save": ["embed_tokens"]},
        {"trainable_token_indices": [1, 2]},
        {"init_lora_weights": "pissa", "use_dora": True},
    ],
    ids=str,
)
def test_merged_weights_give_the_adapters_logits_on_a_tied_model(settings, tied, tmp_path):
    folder, _ = save(tied, tmp_path / "adapter", lora(**settings))
    publish(folder, "user/x", merge=True, base_model="some/base", dry_run=tmp_path / "out")
    assert_same_logits(AutoModelForCausalLM.from_pretrained(tmp_path / "out"), plain(tied, folder))


def test_added_tokens_and_bin_files_are_published(tied, tmp_path):
    folder, reference = saved.save_with_tokens(tied, tmp_path / "adapter", safe_serialization=False)
    publish(folder, "user/x", merge=True, base_model="some/base", dry_run=tmp_path / "merged")
    assert_same_logits(AutoModelForCausalLM.from_pretrained(tmp_path / "merged"), reference)
    publish(folder, "user/x", base_model="some/base", dry_run=tmp_path / "out")
    saved.reconfigure(tmp_path / "out", base_model_name_or_path=tied)
    assert_same_logits(AutoPeftModelForCausalLM.from_pretrained(tmp_path / "out"), reference)


def test_a_base_on_the_hub_may_be_read_from_a_copy(llama_folder, tmp_path):
    folder, reference = save(llama_folder, tmp_path / "adapter")
    saved.reconfigure(folder, base_model_name_or_path="some/base")
    publish(folder, "user/x", merge=True, base_model=llama_folder, dry_run=tmp_path / "out")
    assert_same_logits(AutoModelForCausalLM.from_pretrained(tmp_path / "out"), reference)
    assert "base_model: some/base" in (tmp_path / "out" / "README.md").read_text()


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_that_are_not_finite_are_refused_in_any_role(value, llama_folder, tmp_path):
    folder, model = save(llama_folder, tmp_path / "adapter")
    next(weight for key, weight in model.named_parameters() if "lora_B" in key).data[0, 0] = value
    model.save_pretrained(tmp_path / "adapter" / "role_b")
    (tmp_path / "adapter" / "collabtrain.json").write_text(json.dumps({"format": 1, "roles": ["a", "b"]}))
    with pytest.raises(UsageError, match="role_b has NaN or infinite weights"):
        publish(folder, "user/x", base_model="some/base", dry_run=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_recipe_leaves_out_hardware_and_says_when_code_is_missing():
    settings = {
        "bf16": True,
        "fp16": True,
        "tf32": True,
        "use_cpu": True,
        "learning_rate": 3e-7,
        "roles": ["no", "042"],
    }
    job = {"game": "maze", "level": "local", "game_args": {"size": 5}}
    job |= {"reward_funcs": [], "adapter": {"r": 4}, "settings": settings}
    expected = {"preset": "none", "model_name_or_path": "some/base", "level": "local", "game_args": {"size": 5}}
    expected |= {"lora_r": 4, "learning_rate": 3e-7, "roles": ["no", "042"]}
    for missing, comment in [
        ({}, ""),
        ({"parts": {"credit": "mine:Credit"}}, "# The run also used Python code that is not here, for its credit.\n"),
        (
            {"removed_settings": ["primer"]},
            "# Incomplete: the run also set primer, which collabtrain no longer has.\n",
        ),
    ]:
        text = Recipe.of(job | missing, "some/base", None).as_yaml()
        assert YAML(typ="safe").load(text) == expected and text.startswith(comment + "preset:")


@pytest.mark.parametrize("reward", ["operator:truth", lambda episode: 0])
def test_a_recipe_names_its_rewards_so_that_they_load_or_says_that_it_cannot(tmp_path, reward):
    trainer = tiny.trainer(load_game("maze"), tmp_path, parts={"reward_funcs": [reward]})
    with trainer.claim_output(None):
        recipe = Recipe.of(read_json(tmp_path / "job.json"), "some/base", None)
    named = isinstance(reward, str)
    assert (recipe.config.get("reward_funcs"), not recipe.components) == ([reward] if named else None, named)
