"""The vLLM server that a run starts for itself; our own engine on a GPU; and 4-bit weights."""

import gc
import json
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

from collabtrain import CollabConfig, CollabTrainer, ModelSampler, UsageError
from collabtrain.engine import colocated
from collabtrain.engine.server import Unusable
from collabtrain.training.memory import room_for_vllm
from tests import tiny
from tests.toy import Chorus
from tests.training.test_server import ROLES, assert_on_policy, labels
from tests.training.vllm_server import Launched


@pytest.fixture
def launches(monkeypatch):
    """As on a GPU with vLLM."""
    launched = []

    def launch(command, **options):
        launched.append(Launched(command, **options))
        return launched[-1]

    monkeypatch.setattr(colocated, "subprocess", SimpleNamespace(Popen=launch, PIPE=None))
    monkeypatch.setattr("collabtrain.training.engines._is_at_hand", lambda args: True)
    monkeypatch.setattr("collabtrain.training.engines.is_vllm_available", lambda: True)
    return launched


def trainer_of(model, folder, lora=None, parts=None, **settings):
    sizes = {"max_steps": 1, "tasks_per_step": 1, "num_generations": 3, "max_completion_length": 3, "hard_share": 0}
    args = CollabConfig(str(folder), learning_rate=0.1, **(sizes | settings))
    return CollabTrainer(model, Chorus(), args, lora or tiny.lora(), **parts or {})


def test_a_run_starts_its_own_server_by_default_and_stops_it(launches, llama_folder, tmp_path):
    trainer = trainer_of(
        llama_folder, tmp_path, roles=ROLES, vllm_max_model_length=500, vllm_gpu_memory_utilization=0.4
    )
    trainer.train()
    assert_on_policy(trainer)
    (launch,) = launches
    flags = launch.flags
    assert (flags.model, flags.host, flags.max_model_len) == (llama_folder, "127.0.0.1", 500)
    assert flags.gpu_memory_utilization == 0.4 and flags.max_loras >= 2 and launch.server.key
    assert labels(launch.server) == {"default", "role_b"} and not launch.stopped
    del trainer
    trainer_of(llama_folder, tmp_path / "next", use_vllm=False)
    gc.collect()
    assert launch.stopped and len(launches) == 1


def test_a_run_resumes_with_or_without_vllm(launches, llama_folder, tmp_path):
    trainer_of(llama_folder, tmp_path, use_vllm=False).train()
    assert trainer_of(llama_folder, tmp_path, max_steps=2).train(True).global_step == 2
    assert "use_vllm from False to True" in json.loads((tmp_path / "job.json").read_text())["hardware_changes"][0]


@pytest.mark.parametrize(
    "lora",
    [
        {"use_dora": True},
        {"target_modules": ["q_proj", "embed_tokens"]},
        {"modules_to_save": ["norm"]},
        {"init_lora_weights": "pissa"},
    ],
)
def test_an_adapter_that_vllm_cannot_serve_goes_without_it(launches, llama_folder, tmp_path, capsys, lora):
    assert not trainer_of(llama_folder, tmp_path, tiny.lora(**lora)).use_vllm
    assert "goes without vLLM: it serves" in capsys.readouterr().out
    with pytest.raises(UsageError, match="Cannot use vLLM: it serves.*--use_vllm false"):
        trainer_of(llama_folder, tmp_path, tiny.lora(**lora), use_vllm=True)
    assert not launches


def test_a_users_sampler_takes_the_place_of_the_default(launches, llama_folder, tmp_path):
    trainer_of(llama_folder, tmp_path, parts={"sampler": ModelSampler(tiny.model())})
    assert not launches


def test_a_default_server_that_disagrees_with_the_model_is_left(launches, llama_folder, tmp_path, caplog):
    trainer = trainer_of(llama_folder, tmp_path)
    launches[0].server.drift = 1.0
    assert_on_policy(trainer)
    assert caplog.text.count("cannot serve this model") == 1


def test_the_servers_process_ends_with_the_trainers_and_its_failure_is_named(tmp_path, monkeypatch):
    main = tmp_path / "vllm" / "entrypoints" / "cli" / "main.py"
    main.parent.mkdir(parents=True)
    main.write_text("import sys, time\ndef main():\n    time.sleep(30 * (sys.argv[1:3] == ['serve', 'slow']))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(colocated, "PAUSE", 0.01)
    slow = colocated.Colocated(["slow"])
    with pytest.raises(Unusable, match="did not start"):
        colocated.Colocated(["failing"]).wait()
    assert slow._process.poll() is None
    slow._process.stdin.close()  # as the system does for a process that is killed
    assert slow._process.wait(10) == -15
    slow.stop.detach()


def test_vllm_gets_what_training_leaves_of_a_24_gb_card(tmp_path, monkeypatch):
    sizes = {"hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 28, "vocab_size": 151936}
    heads = {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128, "tie_word_embeddings": True}
    with torch.device("meta"):  # Qwen3-1.7B
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model("qwen3", **sizes, **heads), dtype=torch.bfloat16)
    monkeypatch.setattr("collabtrain.training.memory._card_gb", lambda device: (21.0, 25.0))

    def room(**settings):
        return room_for_vllm(model, CollabConfig(str(tmp_path), activation_checkpointing=True, **settings), 8192)

    assert room(tokens_per_batch=4096) == (0.45, pytest.approx(50_650, rel=0.01))
    assert room(tokens_per_batch=4096, vllm_gpu_memory_utilization=0.3) == (0.3, pytest.approx(17_950, rel=0.01))
    with pytest.raises(Unusable, match="too little for the model"):
        room(tokens_per_batch=8192)


def test_the_samplers_on_a_gpu_share_one_budget(monkeypatch):
    monkeypatch.setattr("collabtrain.engine.runner._free_gpu_bytes", lambda device: 10_000_000)
    model = SimpleNamespace(device=torch.device("cuda"), dtype=torch.float32, config=tiny.model().config)
    samplers = [ModelSampler(model, share_prefixes=False) for _ in range(3)]
    token_bytes = 2 * 2 * 2 * 8 * 4
    assert sum(each.runner.cache.capacity for each in samplers) * token_bytes == pytest.approx(4_000_000, rel=0.001)


def test_4bit_weights_with_checkpointing_take_the_fast_paths(llama_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)  # such a CPU repacks its weights

    def step(folder, fast):
        quantised = {"quantization_config": BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")}
        settings = {"max_steps": 2, "tasks_per_step": 2, "optim": "sgd", "learning_rate": 0.5, "share_prefixes": fast}
        args = CollabConfig(
            str(tmp_path / folder), model_init_kwargs=quantised, activation_checkpointing=fast, **settings
        )
        trainer = CollabTrainer(llama_folder, Chorus(), args, tiny.lora())
        assert trainer.model.is_loaded_in_4bit and trainer._share_prefixes == fast
        before = tiny.weights(trainer.model)
        trainer.train()
        return tiny.weights(trainer.model) - before

    fast, plain = step("fast", True), step("plain", False)
    assert fast.abs().max() > 1e-3
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-2)
