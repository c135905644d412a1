"""An adapter from elsewhere is the policy that training begins with, in every role and copy."""

import pytest
import torch
from peft import AutoPeftModelForCausalLM, LoHaConfig

from collabtrain import CollabConfig, CollabTrainer, UsageError, load_player, publish
from collabtrain.cli import main
from collabtrain.hub.evidence import Adapter
from collabtrain.models.adapters import active_adapter
from collabtrain.training.origins import begin_from_adapter
from tests import tiny
from tests.models import saved
from tests.models.saved import assert_same_logits, lora, plain, save
from tests.toy import Chorus
from tests.training.test_runs import chorus

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PEFT's, on the odd adapters that are made here
COPIES = {"roles": ["a", "b", "a", "b"], "frozen_seats": [3], "beta": 0.1}


def begin(model, folder, **settings):
    small = {"max_steps": 1, "tasks_per_step": 2, "num_generations": 4, "max_completion_length": 2, "hard_share": 0}
    args = CollabConfig(str(folder / "run"), disable_tqdm=True, **small, **settings)
    return CollabTrainer(begin_from_adapter(model, args), Chorus(), args)


@pytest.mark.parametrize("trained_whole", [None, ["embed_tokens", "lm_head"]])
def test_an_adapter_with_its_tokenizer_is_the_model_to_train(trained_whole, llama_folder, tmp_path):
    folder, reference = saved.save_with_tokens(llama_folder, tmp_path / "adapter", lora(modules_to_save=trained_whole))
    trainer = begin(folder, tmp_path)
    assert trainer.processing_class.tokenize("<north>") == ["<north>"]
    assert_same_logits(trainer.model, reference)
    trainer.train()
    assert not torch.equal(tiny.weights(trainer.model), tiny.weights(reference))
    checkpoint = str(tmp_path / "run" / "checkpoint-1")
    assert_same_logits(AutoPeftModelForCausalLM.from_pretrained(checkpoint), trainer.model)
    assert Adapter.read(checkpoint).is_player(trainer.policy().describe())


def test_the_command_trains_from_an_adapter_and_publishes_it_with_its_scores(llama_folder, tmp_path, monkeypatch):
    folder, reference = saved.save_with_tokens(llama_folder, tmp_path / "adapter")
    main(chorus(folder, tmp_path / "run", "--warm_start_steps", "0", "--max_steps", "1", "--learning_rate", "1e-9"))
    assert_same_logits(load_player(str(tmp_path / "run")).model, reference)
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    publish(tmp_path / "run", "user/x", base_model="some/base", dry_run=tmp_path / "out")
    assert (tmp_path / "out" / "results" / "1" / "summary.json").exists()


def test_embeddings_that_came_with_an_adapter_are_saved_with_it(llama_folder, tmp_path):
    def retrain_a_token(model):
        model.get_input_embeddings().weight.data[2] += 1

    folder, reference = save(
        llama_folder, tmp_path / "adapter", change_base=retrain_a_token, save_embedding_layers=True
    )
    begin(folder, tmp_path).roles.save(tmp_path / "saved")
    assert_same_logits(plain(llama_folder, tmp_path / "saved"), reference)


@pytest.mark.parametrize(
    "config",
    [
        lora(init_lora_weights="pissa"),
        lora(init_lora_weights="olora"),
        lora(lora_dropout=0.1),
        LoHaConfig(task_type="CAUSAL_LM", target_modules=saved.TARGETS, rank_dropout=0.5),
    ],
    ids=["pissa", "olora", "lora_dropout", "rank_dropout"],
)
def test_every_copy_is_the_adapter_in_training_and_once_saved(config, llama_folder, tmp_path):
    folder, _ = save(llama_folder, tmp_path / "adapter", config)
    reference = plain(llama_folder, folder)
    trainer = begin(llama_folder, tmp_path, init_adapter=folder, **COPIES)
    assert len(trainer.model.peft_config) == 6
    for name in trainer.model.peft_config:
        with active_adapter(trainer.model, name):
            assert_same_logits(trainer.model.train(), reference)

    trainer.save_model(str(tmp_path / "saved"))
    assert_same_logits(plain(llama_folder, tmp_path / "saved" / "role_b"), reference)
    seat = load_player(str(tmp_path / "saved")).players[1]
    saved.assert_samples_like(seat.model, reference, adapter=seat.adapter)


def test_a_base_that_has_moved_is_named_and_recorded(llama_folder, qwen_folder, tmp_path):
    folder, reference = save(llama_folder, tmp_path / "adapter")
    with pytest.raises(UsageError, match="was trained on"):
        begin(qwen_folder, tmp_path, init_adapter=folder)
    saved.reconfigure(folder, base_model_name_or_path="/elsewhere/llama")
    for model, settings in [(folder, {}), ("/elsewhere/llama", {"init_adapter": folder})]:
        with pytest.raises(UsageError, match="has moved, name it with --model_name_or_path"):
            begin(model, tmp_path, **settings)
    begin(llama_folder, tmp_path, init_adapter=folder).save_model(str(tmp_path / "saved"))
    assert_same_logits(load_player(str(tmp_path / "saved")).model, reference)


def test_what_cannot_be_trained_is_refused(llama_folder, tmp_path):
    def poison(model):
        model.lm_head.weight.data[0] = torch.nan

    broken, _ = save(llama_folder, tmp_path / "broken", lora(modules_to_save=["lm_head"]), poison)
    with pytest.raises(UsageError, match="NaN or infinite"):
        begin(broken, tmp_path)
    biased, _ = save(llama_folder, tmp_path / "biased", lora(bias="lora_only"))
    with pytest.raises(UsageError, match="bias=lora_only.*--roles"):
        begin(biased, tmp_path, **COPIES)
    with pytest.raises(UsageError, match="both adapters"):
        begin(biased, tmp_path, init_adapter=broken)
