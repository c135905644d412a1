"""What test_publish.py runs, with the Hub's client pointed at a stand-in."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from datasets import load_dataset
from huggingface_hub import ModelCard
from peft import PeftModel
from ruamel.yaml import YAML
from transformers import AutoModelForCausalLM

from collabtrain import evaluate, load_game, load_player, publish, read_episodes
from collabtrain.cli import main
from collabtrain.evaluation.statistics import show
from tests.hub import stand_in
from tests.hub.stand_in import READ_TOKEN, TOKEN, Repo
from tests.models import saved
from tests.test_report import HOSTILE
from tests.toy import Says
from tests.training.test_runs import chorus, read, refusal, weights

BASE = "tiny/llama"


@pytest.fixture(scope="module")
def hub(llama_folder):
    hub = stand_in.HUB
    files = {path.name: path.read_bytes() for path in Path(llama_folder).iterdir()}
    hub.repos[BASE] = Repo(False, files | {"README.md": b"---\nlicense: apache-2.0\n---\n"})
    return hub


@pytest.fixture(scope="module")
def run(hub, tmp_path_factory):
    """Trained with two roles, and published by its own --push_to_hub."""
    folder = tmp_path_factory.mktemp("runs") / "private-name"
    flags = ["--roles", "a", "b", "a", "b", "--push_to_hub", "--hub_model_id", "user/pushed", "--hub_token", TOKEN]
    main(chorus(BASE, folder, *flags, "--test_episodes", "12"))
    return folder


@pytest.fixture(scope="module")
def controls(run):
    flags = ["--settings", "muted,swapped", "--drift", "--cross_play", BASE, str(run / "warm_start" / "adapter")]
    main(["eval", str(run), *flags, "--episodes", "12", "--output_dir", str(run.parent / "controls")])
    return run.parent / "controls"


def card_of(hub, name):
    """Without the padding of its tables."""
    return re.sub(r" +\|", " |", hub.repos[name].files["README.md"].decode())


def block(card, language):
    return re.search(rf"```{language}\n(.*?)```", card, re.DOTALL)[1]


def test_a_run_pushes_one_private_commit_with_nothing_private(hub, run):
    repo = hub.repos["user/pushed"]
    assert repo.private and repo.commits == 1
    names = ".gitattributes README.md adapter_config.json adapter_model.safetensors chat_template.jinja"
    names += " collabtrain.json report.html results/1/summary.json tokenizer.json tokenizer_config.json training.yaml"
    assert set(repo.files) == {*names.split(), "role_b/adapter_config.json", "role_b/adapter_model.safetensors"}
    assert not any(secret.encode() in data for data in repo.files.values() for secret in (TOKEN, "private-name"))


def test_the_card_has_valid_metadata_and_says_what_was_not_measured(hub, run):
    card, final = ModelCard(card_of(hub, "user/pushed")), read(run / "summary.json")["stages"]["final"]
    assert (card.data.base_model, card.data.license, card.data.library_name) == (BASE, "apache-2.0", "peft")
    values = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert values == {f"{name}_points": round(final["scores"][name]["mean"], 4) for name in ("solo", "team", "silent")}
    assert card.text.count("| not measured |") == 5
    assert read(run / "summary.json")["warm_start"] in card.text and "script as a team" in card.text
    assert all(f"| {stage} |" in card.text for stage in ("base", "warm_start", "final"))


def test_eval_fetches_it_and_gives_the_cards_scores_and_the_snippet_runs(hub, run, tmp_path, monkeypatch):
    card = card_of(hub, "user/pushed")
    monkeypatch.chdir(tmp_path)
    main(shlex.split(block(card, "sh").splitlines()[1])[1:])
    results = read(tmp_path / "check" / "results.json")
    assert results["scores"] == read(run / "summary.json")["stages"]["final"]["scores"]
    assert f"| final | {' | '.join(show(results['scores'][name]) for name in ('solo', 'team', 'silent'))} |" in card
    said = [
        [episode.turns for episode in read_episodes(folder / "episodes.jsonl")]
        for folder in (tmp_path / "check", run / "tests" / "final", run / "tests" / "base")
    ]
    assert said[0] == said[1] != said[2]
    assert len({seat["adapter_sha256"] for seat in results["players"][0]["seats"]}) == 2

    variables = {}
    exec(block(card, "python"), variables)
    assert variables["output"].shape[1] > variables["inputs"]["input_ids"].shape[1]


def test_the_cards_command_trains_the_same_weights(hub, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("training.yaml").write_bytes(hub.repos["user/pushed"].files["training.yaml"])
    main([*shlex.split(block(card_of(hub, "user/pushed"), "sh").splitlines()[0])[1:], "--output_dir", "again"])
    assert torch.equal(weights(tmp_path / "again" / "adapter"), weights(run / "adapter"))


def test_a_dry_run_writes_what_is_uploaded_and_evaluations_fill_the_card(hub, run, controls, tmp_path):
    flags = ["publish", str(run), "--repo_id", "user/full", "--results", str(controls)]
    main([*flags, "--dry_run", str(tmp_path / "dry")])
    assert "user/full" not in hub.repos
    main(flags)
    written = {path.relative_to(tmp_path / "dry").as_posix(): path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert written | {".gitattributes": b""} == hub.repos["user/full"].files
    assert not any(b"private-name" in data for data in written.values())

    card, results = card_of(hub, "user/full"), read(controls / "results.json")
    drift = results["details"]["team"]["other_scores"]["kl_from_base"]
    assert "| not measured |" not in card and drift["low"] > 0
    for label, value in [("muted", "muted"), ("swapped", "swapped"), ("beside the base model", "cross_0_1")]:
        assert f"{label} | {show(results['scores'][value])} |" in card
    assert f"a token | {show(drift)} |" in card


def test_a_card_never_shows_another_checkpoints_scores(hub, run, controls, capsys):
    other = str(run / "checkpoint-1")
    assert "other weights" in refusal(capsys, ["publish", other, "--repo_id", "user/x", "--results", str(controls)])
    main(["publish", str(run), "--repo_id", "user/replaced"])
    main(["publish", other, "--repo_id", "user/replaced"])
    card, files = card_of(hub, "user/replaced"), hub.repos["user/replaced"].files
    assert "have not been evaluated" in card and "model-index" not in card and not re.search(r"\d\.\d\d \[", card)
    assert not [name for name in files if re.search(r"results|report|optimizer|\.bin|\.pth?$", name)]
    main(["publish", str(run / "warm_start" / "adapter"), "--repo_id", "user/replaced"])
    shown = json.loads(files["results/1/results.json"])["scores"]
    assert shown == read(run / "summary.json")["stages"]["warm_start"]["scores"]


def test_merged_weights_equal_the_adapter(hub, run, tmp_path):
    main(["publish", str(run), "--repo_id", "user/merged", "--merge", "--public"])
    assert not hub.repos["user/merged"].private and "adapter_config.json" not in hub.repos["user/merged"].files
    ids = torch.tensor([[1, 2, 3]])
    for role in ("", "role_b"):
        merged = AutoModelForCausalLM.from_pretrained("user/merged", subfolder=role)
        adapted = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(BASE), run / "adapter" / role)
        torch.testing.assert_close(merged(ids).logits, adapted(ids).logits, atol=1e-4, rtol=1e-4)
    exec(block(card_of(hub, "user/merged"), "python"), {})


def test_episodes_are_published_as_a_dataset(hub, controls, tmp_path):
    main(["publish", str(controls), "--repo_id", "user/episodes", "--dataset"])
    repo = hub.repos["datasets/user/episodes"]
    assert repo.private and not any(b"private-name" in data for data in repo.files.values())
    publish(controls, "user/episodes", dataset=True, dry_run=tmp_path / "data")
    assert len(load_dataset(str(tmp_path / "data"), split="test")) == repo.files["episodes.jsonl"].count(b"\n") > 100


def test_text_stays_text_and_keys_stay_home(run, tmp_path, monkeypatch, capsys):
    adapter = shutil.copytree(run / "adapter", tmp_path / "adapter")
    note = f"{HOSTILE} [link](http://x) ![a](b) **bold** | `code`\n# Heading"
    (adapter / "collabtrain.json").write_text(json.dumps(read(adapter / "collabtrain.json") | {"warm_start": note}))
    publish(adapter, "user/x", dry_run=tmp_path / "dry")
    card = (tmp_path / "dry" / "README.md").read_text()
    assert not any(markup in card for markup in ("<script", "<img", "](", "**bold", "\n# Heading", "\x1b", " `code"))

    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdefghij")
    player = Says(lambda request: key)
    player.name = "openai:some-model@http://intranet:8000/v1"
    evaluate(load_game("maze"), player, episodes=1, output_dir=tmp_path / "leaky")
    flags = ["publish", str(tmp_path / "leaky"), "--repo_id", "user/x", "--dataset", "--dry_run", str(tmp_path / "out")]
    assert "a key or token" in refusal(capsys, flags) and not (tmp_path / "out").exists()
    monkeypatch.delenv("OPENAI_API_KEY")
    main(flags)
    texts = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert "openai:some-model" in texts and "intranet" not in texts


def test_a_local_base_must_be_named_and_local_settings_are_withheld(hub, run, llama_folder, tmp_path, capsys):
    main(chorus(llama_folder, tmp_path / "run", "--max_steps", "1", "--partners", "self", f"{run}=0.5"))
    flags = ["publish", str(tmp_path / "run"), "--repo_id", "user/local"]
    capsys.readouterr()
    assert "--base_model" in refusal(capsys, flags)
    main([*flags, "--base_model", BASE])
    files = hub.repos["user/local"].files
    assert YAML(typ="safe").load(files["training.yaml"])["partners"] == ["self", "withheld=0.5"]
    assert not any(str(tmp_path.parent).encode() in data for data in files.values())
    assert json.loads(files["adapter_config.json"])["base_model_name_or_path"] == BASE


def test_a_push_that_would_be_refused_fails_before_training(hub, tmp_path, capsys):
    hub.repos["others/existing"] = Repo(True)
    for name, token, words in [
        ("user/unwritten", READ_TOKEN, "read-only"),
        ("others/new", TOKEN, "may write there"),
        ("others/existing", TOKEN, "may write there"),
    ]:
        flags = ["--push_to_hub", "--hub_model_id", name, "--hub_token", token]
        assert words in refusal(capsys, chorus(BASE, tmp_path / "run", *flags))
        assert not (tmp_path / "run").exists()
    assert "user/unwritten" not in hub.repos


def test_an_adapter_on_the_hub_with_no_tokenizer_plays(hub, tmp_path):
    _, reference = saved.save(BASE, tmp_path)
    hub.repos["others/adapter"] = Repo(False, {path.name: path.read_bytes() for path in tmp_path.iterdir()})
    saved.assert_same_logits(load_player("others/adapter").model, reference)


@pytest.mark.parametrize("recorded", ["/elsewhere/llama", "models/llama"])
def test_a_base_that_has_moved_is_fetched_to_merge(recorded, hub, llama_folder, tmp_path):
    folder, reference = saved.save(llama_folder, tmp_path / "adapter")
    saved.reconfigure(folder, base_model_name_or_path=recorded)
    main(
        ["publish", folder, "--repo_id", "user/x", "--base_model", BASE, "--merge", "--dry_run", str(tmp_path / "out")]
    )
    saved.assert_same_logits(AutoModelForCausalLM.from_pretrained(tmp_path / "out"), reference)
    assert ModelCard.load(tmp_path / "out" / "README.md").data.base_model == BASE


def test_faults_are_explained_and_trying_again_is_safe(hub, run, tmp_path, monkeypatch, capsys):
    flags = ["publish", str(run), "--repo_id", "user/retried"]
    for part, status, words in [("/create", 403, "may write there"), ("/commit/", None, "safe to try again")]:
        hub.faults = {part: status}
        assert words in refusal(capsys, flags)
    hub.faults = {}
    assert list(hub.repos["user/retried"].files) == [".gitattributes"]
    main(flags)
    assert hub.repos["user/retried"].commits == 1

    hub.repos |= {"user/open": Repo(False), "user/theirs": Repo(True, {"README.md": b"mine"})}
    for name, words in [("user/open", "is public"), ("user/theirs", "did not publish"), ("nameless", "USER/NAME")]:
        assert words in refusal(capsys, [*flags[:-1], name])
    assert "not empty" in refusal(capsys, [*flags, "--dry_run", str(run)])
    main([*flags, "--public"])
    assert not hub.repos["user/retried"].private

    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "not valid" in refusal(capsys, flags)
    monkeypatch.delenv("HF_TOKEN")
    assert "HF_TOKEN" in refusal(capsys, flags)
    assert "HF_TOKEN" in refusal(capsys, chorus(BASE, tmp_path / "run", "--push_to_hub", "--hub_model_id", "user/x"))
    assert not (tmp_path / "run").exists()


def test_a_refused_card_or_commit_makes_nothing_public(hub, run, monkeypatch, capsys):
    flags = ["publish", str(run), "--public", "--repo_id"]
    hub.repos["user/kept"] = Repo(True)
    with monkeypatch.context() as patch:
        patch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "made-up"})
        for name in ("user/refused", "user/kept"):
            assert '"license" must be one of' in refusal(capsys, [*flags, name])
    assert "user/refused" not in hub.repos and hub.repos["user/kept"] == Repo(True)

    hub.faults = {"/commit/": 400}
    refusal(capsys, [*flags, "user/refused"])
    hub.faults = {}
    assert hub.repos["user/refused"] == Repo(True)


def test_a_history_that_shows_episodes_is_never_made_public(hub, run, capsys):
    hub.repos["user/old"] = Repo(True, {"collabtrain.json": b"{}"}, titles=["Publish with collabtrain"])
    flags = ["publish", str(run), "--repo_id", "user/old"]
    main(flags)
    assert "choose another name" in refusal(capsys, [*flags, "--public"])
    assert hub.repos["user/old"].private and hub.repos["user/old"].commits == 1
