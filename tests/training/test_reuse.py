"""Several trainers in one process, as in a notebook."""

import pytest
import torch
from peft import PeftModel

from collabtrain import CollabConfig, CollabTrainer, UsageError
from tests import tiny
from tests.toy import Chorus

IDS = torch.tensor([[5, 6, 7]])


def config(folder, **settings):
    small = {"max_steps": 1, "tasks_per_step": 2, "num_generations": 4, "max_completion_length": 4, "hard_share": 0}
    return CollabConfig(str(folder), disable_tqdm=True, learning_rate=0.1, **small, **settings)


def trainer_of(model, args, lora=None):
    return CollabTrainer(model, Chorus(), args, lora, tiny.tokenizer())


def saved_logits(trainer, folder):
    trainer.save_adapter(folder)
    return PeftModel.from_pretrained(tiny.model(), folder)(IDS).logits


@pytest.mark.parametrize("settings", [{}, {"roles": list("abab"), "beta": 0.1}])
@pytest.mark.parametrize("targets", ["all-linear", ["q_proj"]])
def test_each_trainer_of_one_model_saves_the_adapter_that_it_trained(tmp_path, settings, targets):
    model = tiny.model()
    first = trainer_of(model, config(tmp_path / "first", **settings), tiny.lora(modules_to_save=["norm"]))
    first.train()
    first_logits = first.model(IDS).logits
    second, alone = (
        trainer_of(given, config(tmp_path / name), tiny.lora(targets))
        for name, given in (("second", model), ("alone", tiny.model()))
    )
    second.train()
    alone.train()
    torch.testing.assert_close(saved_logits(second, tmp_path / "2"), alone.model(IDS).logits)
    torch.testing.assert_close(saved_logits(first, tmp_path / "1"), first_logits)


def test_a_trainers_model_is_trained_further_without_its_frozen_copies(tmp_path):
    first = trainer_of(tiny.model(), config(tmp_path / "first", beta=0.1, bf16=True), tiny.lora())
    first.train()
    second = trainer_of(first.model, config(tmp_path / "second"))
    second.train()
    assert list(second.model.peft_config) == ["default"]
    torch.testing.assert_close(saved_logits(second, tmp_path / "2"), second.model(IDS).logits)  # no longer in bf16


def test_an_adapter_that_transformers_loaded_is_not_dropped(tmp_path):
    model = tiny.model()
    model.add_adapter(tiny.lora())
    with pytest.raises(UsageError, match="init_adapter"):
        trainer_of(model, config(tmp_path), tiny.lora())


def test_trainers_of_two_precisions_each_keep_theirs(tmp_path):
    configs = [config(tmp_path / str(bf16), bf16=bf16) for bf16 in (True, False)]
    trainers = [trainer_of(tiny.model(), args, tiny.lora()) for args in configs]
    config(tmp_path / "unused")
    for trainer, precision in zip(trainers, ("bf16", "no"), strict=True):
        trainer.train()
        assert trainer.accelerator.mixed_precision == precision


def test_a_four_bit_models_adapter_stays_in_fp32(llama_folder, tmp_path):
    from transformers import BitsAndBytesConfig

    four_bits = {"quantization_config": BitsAndBytesConfig(load_in_4bit=True), "dtype": "bfloat16"}
    args = config(tmp_path, bf16=True, model_init_kwargs=four_bits, warm_start_steps=1)
    trainer = trainer_of(llama_folder, args, tiny.lora())
    trainer.train()
    assert tiny.weights(trainer.model).dtype == torch.float32 and trainer.accelerator.mixed_precision == "bf16"
