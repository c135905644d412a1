"""Whatever plain PEFT loads plays with the same logits, or is refused by name."""

import json
import shutil
from pathlib import Path

import peft
import pytest
from safetensors.torch import load_file, save_file

from collabtrain import UsageError, evaluate, load_player, read_episodes
from collabtrain.cli import main
from collabtrain.episode import Tokens, Turn
from collabtrain.hub.evidence import Adapter
from collabtrain.models.adapters import copy_adapter
from collabtrain.models.methods import METHODS
from tests import tiny
from tests.models import saved
from tests.models.saved import assert_same_logits, assert_samples_like, lora, plain, save
from tests.toy import Chorus

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PEFT's, on the odd adapters that are made here

SMALL_ENOUGH = {
    "ADALORA": {"total_step": 10},
    "C3A": {"block_size": 8},
    "FOURIERFT": {"n_frequency": 20},
    "GRALORA": {"r": 8},
    "IA3": {"feedforward_modules": ["down_proj"]},
    "LN_TUNING": {"target_modules": ["input_layernorm"]},
    "MISS": {"r": 8},
    "OFT": {"oft_block_size": 8},
    "PSOFT": {"r": 4},
    "PVERA": {"r": 8},
    "RANDLORA": {"r": 4},
    "ROAD": {"group_size": 8},
    "SHIRA": {"r": 4},
    "TRAINABLE_TOKENS": {"target_modules": ["embed_tokens"], "token_indices": [1, 2]},
    "VBLORA": {"vector_length": 8},
    "VERA": {"r": 8},
    "WAVEFT": {"n_frequency": 20},
}
LORAS = {
    "dora": {"use_dora": True},
    "rslora and patterns": {"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"down_proj": 3}},
    "saved modules": {"modules_to_save": ["lm_head", "self_attn"], "target_modules": ["down_proj"]},
    "trainable tokens": {"trainable_token_indices": [1, 2]},
    "embeddings": {"target_modules": ["embed_tokens", "lm_head"]},
    "parameters": {"target_modules": [], "target_parameters": ["q_proj.weight"]},
    "replicated layers": {"layer_replication": [(0, 2), (1, 2)]},
    "bias, dropout and no task": {"lora_bias": True, "lora_dropout": 0.5, "task_type": None},
    "pissa": {"init_lora_weights": "pissa"},
    "olora": {"init_lora_weights": "olora"},
}


def refusal(folder):
    with pytest.raises(UsageError) as refused:
        load_player(folder)
    (line,) = str(refused.value).splitlines()
    assert folder in line
    return line


def rewrite(folder, change):
    path = Path(folder, "adapter_model.safetensors")
    save_file(change(load_file(path)), path)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_that_is_accepted_plays_as_under_plain_peft(method, llama_folder, tmp_path):
    settings = {"task_type": "CAUSAL_LM", "target_modules": saved.TARGETS} | SMALL_ENOUGH.get(method, {})
    folder, _ = save(llama_folder, tmp_path, peft.PEFT_TYPE_TO_CONFIG_MAPPING[method](**settings))
    assert_samples_like(load_player(folder).model, plain(llama_folder, folder))


@pytest.mark.parametrize("kind", LORAS)
def test_loras_options_and_their_copies_play_as_under_plain_peft(kind, llama_folder, tmp_path):
    folder, _ = save(llama_folder, tmp_path, lora(**LORAS[kind]))
    model, reference = load_player(folder).model, plain(llama_folder, folder)
    assert_samples_like(model, reference)
    copy_adapter(model, "default", "role_b")
    assert_samples_like(model, reference, adapter="role_b")
    assert_samples_like(model, reference, share_prefixes=False)


@pytest.mark.parametrize("prefix", ["base_model.model.", "_orig_mod."])
def test_keys_from_a_model_wrapped_twice_are_loaded(prefix, llama_folder, tmp_path):
    folder, reference = save(llama_folder, tmp_path)
    rewrite(folder, lambda weights: {prefix + key: weight for key, weight in weights.items()})
    assert_same_logits(load_player(folder).model, reference)


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (lora(), {}),
        (lora(), {"multiple": 64}),
        (lora(modules_to_save=["embed_tokens", "lm_head"]), {"safe_serialization": False}),
        (lora(trainable_token_indices=[1]), {}),
    ],
)
def test_added_tokens(config, options, llama_folder, tmp_path):
    folder, reference = saved.save_with_tokens(llama_folder, tmp_path, config, **options)
    player = load_player(folder)
    assert player.encoder.encode("<south>") == [len(tiny.tokenizer()) + 1]
    assert_samples_like(player.model, reference)
    assert Adapter.read(folder).is_player(player.describe())


def test_added_tokens_whose_rows_were_not_saved_load_the_same_every_time(llama_folder, tmp_path):
    folder, _ = saved.save_with_tokens(llama_folder, tmp_path, save_embedding_layers=False)
    first, second = load_player(folder), load_player(folder)
    assert_same_logits(first.model, peft.AutoPeftModelForCausalLM.from_pretrained(folder))
    assert first.describe() == second.describe()


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), "PROMPT_TUNING"),
        (peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), "PREFIX_TUNING"),
        (lora(alora_invocation_tokens=[2, 3]), "aLoRA"),
    ],
)
def test_other_kinds_are_refused_by_name(config, words, llama_folder, tmp_path):
    assert words in refusal(save(llama_folder, tmp_path, config)[0])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda weights: {key.replace("layers", "blocks"): value for key, value in weights.items()}, "match no module"),
        (lambda weights: dict(list(weights.items())[1:]), "lacks 1 weights"),
        (lambda weights: {key: value[1:] for key, value in weights.items()}, "another shape"),
        (lambda weights: {key: value / 0 for key, value in weights.items()}, "NaN or infinite"),
        (lambda weights: {}, "no adapter's tensors"),
    ],
)
def test_weights_that_do_not_fit_are_refused(change, words, llama_folder, tmp_path):
    folder, _ = save(llama_folder, tmp_path)
    rewrite(folder, change)
    assert words in refusal(folder)


def test_damaged_files_are_refused(llama_folder, tmp_path):
    for file in ("adapter_model.safetensors", "adapter_model.bin", "adapter_config.json"):
        folder, _ = save(llama_folder, tmp_path / file, safe_serialization=not file.endswith("bin"))
        path = Path(folder, file)
        path.write_bytes(path.read_bytes()[:200])
        assert "Cannot read" in refusal(folder)
        path.unlink()
        assert "has no adapter_" in refusal(folder)
    for settings, words in [
        ({"peft_type": "NEWER"}, "NEWER"),
        ({"task_type": "SEQ_CLS"}, "SEQ_CLS"),
        ({"target_modules": ["c_attn"]}, "c_attn"),
        ({"init_lora_weights": "corda"}, "PEFT cannot put"),
    ]:
        folder, _ = save(llama_folder, tmp_path / "changed")
        saved.reconfigure(folder, **settings)
        assert words in refusal(folder)


def test_drift_is_refused_where_the_adapter_changed_its_base(llama_folder, tmp_path):
    player = load_player(save(llama_folder, tmp_path, lora(init_lora_weights="pissa"))[0])
    with pytest.raises(UsageError, match="pissa.*--drift"):
        player.drift([Turn("", tokens=Tokens([1], [2], [0.0], [True]))])


@pytest.mark.parametrize("recorded", ["/elsewhere/llama", "../llama", "models/llama", None])
def test_a_base_that_has_moved_is_named(recorded, llama_folder, tmp_path):
    folder, reference = save(llama_folder, tmp_path)
    saved.reconfigure(folder, base_model_name_or_path=recorded)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        assert "--base_model" in refusal(folder)
    assert_same_logits(load_player(folder, base_model=llama_folder).model, reference)


def test_the_flag_moves_only_the_base_that_moved(llama_folder, qwen_folder, tmp_path, monkeypatch, capsys):
    moved = [save(llama_folder, tmp_path / f"moved-{seed}", seed=seed)[0] for seed in (0, 1)]
    for folder in moved:
        saved.reconfigure(folder, base_model_name_or_path="/elsewhere/llama")
    other, _ = save(qwen_folder, tmp_path / "other")
    flags = ["--base_model", llama_folder, "--max_new_tokens", "1", "--threads", "1"]
    command = ["eval", "--game", "tests.toy:Chorus", "--episodes", "1", "--output_dir", str(tmp_path / "out"), *flags]
    main([*command, moved[0], "--partner", moved[1], "--relay", other, "--relay_turns", "0"])
    players = json.loads((tmp_path / "out" / "results.json").read_text())["players"]
    bases = {player["name"]: player["model"] for player in players if "model" in player}
    assert bases == {moved[0]: llama_folder, moved[1]: llama_folder, other: qwen_folder}

    monkeypatch.setattr("builtins.input", lambda prompt: "hello")
    main(["play", "tests.toy:Chorus", "--partner", moved[0], "--seed", "0", *flags])
    assert "Ended by" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main([*command, llama_folder])
    assert "No player is an adapter" in capsys.readouterr().err


def test_stored_results_are_only_for_the_same_weights(llama_folder, tmp_path):
    base = str(shutil.copytree(llama_folder, tmp_path / "base"))
    adapter, _ = save(base, tmp_path / "adapter")

    def play(name):
        folder = tmp_path / "results" / Path(name).name
        evaluate(Chorus(), load_player(name, max_new_tokens=1), episodes=1, output_dir=folder)
        return read_episodes(folder / "episodes.jsonl")

    assert play(base) and play(base) and play(adapter)
    saved.reconfigure(adapter, lora_alpha=99)
    with pytest.raises(UsageError, match="other weights"):
        play(adapter)
    model = tiny.model()
    model.lm_head.weight.data[77, 5] += 1e-3
    model.save_pretrained(base)
    with pytest.raises(UsageError, match="other weights"):
        play(base)

    elsewhere = str(shutil.copytree(base, tmp_path / "elsewhere"))
    assert load_player(elsewhere).describe()["fingerprint"] == load_player(base).describe()["fingerprint"]


@pytest.mark.parametrize("budgets", [[1, 1], [1, 2]])
def test_a_player_passes_on_where_its_gap_came_from(budgets, llama_folder, tmp_path):
    folder, _ = save(llama_folder, tmp_path)
    assert "gap_origin" not in load_player(folder).describe()
    trained = {"format": 1, "roles": ["a", "a"], "max_new_tokens": budgets, "gap_origin": "solo_taught"}
    (tmp_path / "collabtrain.json").write_text(json.dumps(trained))
    assert load_player(folder).describe()["gap_origin"] == "solo_taught"
