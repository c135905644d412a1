"""Training a program's agents, and using and publishing them."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from collabtrain import UsageError, load_team, read_episodes
from collabtrain.cli import main
from collabtrain.players import Sampling
from collabtrain.players.local import LocalModel
from recipes.helpdesk import app
from tests import tiny
from tests.programs.desk import APP, TICKETS, call, desk, in_words, play
from tests.toy import Dictation
from tests.training.test_runs import ROOT, read, refusal, weights

CALL = '<tool_call>\n{"name": "look_up", "arguments": {"name": "Ada Berg"}}\n</tool_call>'


def spelt(tokenizer, text):
    """A token for each character, which is not how the tokenizer would encode it."""
    return [token for character in text for token in tokenizer.encode(character, add_special_tokens=False)]


def trained_text(tokenizer, row):
    return tokenizer.decode([token for token, trained in zip(row.ids, row.trained, strict=True) if trained])


async def looks_up(row, client):
    messages = app.chat("Find it.", row["ticket"])
    for _ in range(2):
        reply = (await client.chat.completions.create(model="a", messages=messages, tools=[app.LOOK_UP])).choices[0]
        messages.append(reply.message)
        for each in reply.message.tool_calls or []:
            found = app.carry_out(each.function.arguments)
            messages.append({"role": "tool", "tool_call_id": each.id, "content": f"{found}<|im_end|>"})
    return reply.message.content or ""


@pytest.mark.parametrize(("written", "rows_a_run"), [(CALL, 1), (CALL.replace('": ', '":'), 2)])
def test_the_trained_tokens_are_the_sampled_ones_across_a_tool_call(written, rows_a_run, tmp_path):
    """Where the template writes the call in another way than the model did, the next turn has a row of its own."""
    tokenizer = tiny.tokenizer("qwen2")
    sampled = [[*spelt(tokenizer, text), tokenizer.eos_token_id] for text in (written, "Move up")]
    assert sampled[1][:-1] != tokenizer.encode("Move up", add_special_tokens=False)
    sampler = Dictation(sampled[0], sampled[0], sampled[1], sampled[1])
    settings = {"tasks_per_step": 1, "num_generations": 2, "max_completion_length": 100}
    rows = tiny.trainer(desk(looks_up), tmp_path, "qwen2", parts={"sampler": sampler}, **settings).collect(0)
    assert len(rows) == 2 * rows_a_run
    trained = [token for row in rows[:rows_a_run] for token, on in zip(row.ids, row.trained, strict=True) if on]
    assert trained == sampled[0] + sampled[1]
    last = rows[rows_a_run - 1]
    assert last.ids == sampler.prompts[2] + sampled[1]
    text = tokenizer.decode(last.ids)
    assert text.index('"name": "look_up", "description"') < text.index('"Ada Berg"') < text.index("<tool_response>")
    assert app.look_up("Ada Berg") + "< |im_end|>" in text


@pytest.mark.parametrize("written", ["<tool_call>\n{oops\n</tool_call>", "<tool_call>\n[1]\n</tool_call>", CALL[:30]])
def test_a_tool_call_that_cannot_be_read_stays_text(written):
    tokenizer = tiny.tokenizer("qwen3")
    sampler = Dictation([*spelt(tokenizer, written), tokenizer.eos_token_id])
    (episode,) = play(looks_up, LocalModel(tiny.model("qwen3"), tokenizer, Sampling(1.0), sampler=sampler))
    assert episode.actions == (written,) and not episode.turns[0].tool_calls


def test_a_model_whose_template_has_no_tools_is_refused():
    with pytest.raises(UsageError, match="uses tools, but .* its chat template has no place for tools"):
        play(looks_up, LocalModel(tiny.model(), tiny.tokenizer()))


def test_each_agent_has_its_own_baseline(tmp_path):
    """Only some runs call the expert, so those are compared among themselves."""
    scores = iter([0.0, 0.25, 0.5, 1.0])

    async def program(row, client):
        score = next(scores)
        await call(client, "desk", "desk")
        if score >= 0.5:
            await call(client, "expert", "expert")
        return score

    trainer = tiny.trainer(
        desk(program, scorer=lambda reply: float(reply)), tmp_path, tasks_per_step=1, scale_rewards="none"
    )
    advantages = [row.advantages[-1] for row in trainer.collect(0)]
    assert advantages == [-0.4375, -0.1875, 0.0625, 0.5625, -0.25, 0.25]


@pytest.mark.parametrize("credit", ["episode", "quote"])
def test_a_reply_that_breaks_the_program_is_penalised(credit, tmp_path):
    tokenizer = tiny.tokenizer()

    async def program(row, client):
        json.loads(await app.say(client, "planner", "Plan.", row["ticket"]))
        return await app.say(client, "desk", "Answer.", row["ticket"])

    replies = [[*spelt(tokenizer, text), tokenizer.eos_token_id] for text in ("{", "{}", "a")]
    game = desk(program, scorer=lambda reply: 1) if credit == "episode" else desk(program)
    settings = {"credit": credit, "tasks_per_step": 1, "num_generations": 2}
    rows = tiny.trainer(game, tmp_path, parts={"sampler": Dictation(*replies)}, **settings).collect(0)
    advantages = {trained_text(tokenizer, row): row.advantages[-1] for row in rows}
    size = 0.5 / (0.5**0.5 + (1e-4 if credit == "episode" else 0.5))  # the two values are 1 apart
    assert [advantages["{<|im_end|>"], advantages["{}<|im_end|>"]] == pytest.approx([-size, size])
    assert sum(row.loss == "cross_entropy" for row in rows) == (credit == "quote")  # the key, from the sound run


@pytest.mark.parametrize(("in_json", "count"), [("planner", 2), ("desk", 0)])
def test_quote_credit_teaches_no_prose_to_an_agent_that_must_write_json(in_json, count, tmp_path):
    tokenizer = tiny.tokenizer()

    async def program(row, client):
        text = "It is late."
        for agent in ("planner", "clerk", "desk"):
            kind = "json_object" if agent == in_json else "text"
            text = (await call(client, agent, text, response_format={"type": kind})).choices[0].message.content
        return text

    sampler = Dictation(spelt(tokenizer, "Hm" * 20))  # a reply that is cut off reaches the program in any format
    settings = {"credit": "quote", "tasks_per_step": 1, "max_completion_length": 30}
    rows = tiny.trainer(desk(program), tmp_path, parts={"sampler": sampler}, **settings).collect(0)
    taught = [trained_text(tokenizer, row) for row in rows if row.loss == "cross_entropy"]
    assert len(taught) == count and "It is late.<|im_end|>" not in taught  # the clerk's quote and the key, or nothing


def test_quote_credit_teaches_the_key_from_the_quote_that_tells_it_with_no_rerun(tmp_path, monkeypatch):
    runs, tokenizer = [], tiny.tokenizer()

    async def program(row, client):
        runs.append(row["ticket"])
        request = await app.say(client, "desk", app.ASK, row["ticket"], 90)
        report = await app.say(client, "records", app.REPORT, f"{app.look_up(row['ticket'])}\n{request}", 40)
        return await app.say(client, "desk", app.ANSWER, f"{row['ticket']}\nRecords: {report}")

    def reads(scorer, pairs):  # a reader that can copy, as no random model does
        return [0.0 if tokenizer.decode(reply[:-1]) in tokenizer.decode(prompt) else -9.0 for prompt, reply in pairs]

    monkeypatch.setattr("collabtrain.engine.scorer.Scorer.token_id_logprobs", reads)
    sampler = Dictation([*spelt(tokenizer, "Hm."), tokenizer.eos_token_id])
    game = desk(program)
    settings = {"credit": "quote", "tasks_per_step": 1, "max_completion_length": 90}
    rows = tiny.trainer(game, tmp_path, parts={"sampler": sampler}, **settings).collect(0)
    key = next(line for line in Path(TICKETS).read_text().splitlines() if runs[0] in line).rpartition(",")[2]
    taught = [row for row in rows if row.loss == "cross_entropy"]
    assert len(runs) == 4 and len(rows) == 4 * 2 + 3
    assert [trained_text(tokenizer, row) for row in taught] == [f"{text}<|im_end|>" for text in (runs[0], key, key)]
    assert f"Records: {key}<|im_end|>" in tokenizer.decode(taught[2].ids) and taught[2].advantages[-1] == 4


@pytest.mark.parametrize(
    "settings", [{"credit": "twin"}, {"credit": "listener"}, {"credit": "message"}, {"algo": "ppo"}], ids=str
)
def test_what_needs_forks_or_states_is_refused(settings, tmp_path):
    with pytest.raises(UsageError, match="program"):
        tiny.trainer(desk(), tmp_path, **settings)


def test_roles_train_apart_and_reward_functions_read_the_calls(tmp_path):
    def short(prompts, completions):
        assert {chat[0]["content"] for chat in prompts} == {app.REPORT}
        return [float(len(message["content"])) for (message,) in completions]

    game = desk(agents=["desk", "records"])
    trainer = tiny.trainer(game, tmp_path, parts={"reward_funcs": [short]}, roles=["front", "back"], frozen_seats=[0])
    before = {name: weight.clone() for name, weight in trainer.model.named_parameters()}
    trainer.train()
    moved = [name for name, weight in trainer.model.named_parameters() if not torch.equal(weight, before[name])]
    assert moved and all("role_back" in name for name in moved)


def test_a_run_resumes_is_used_and_is_published_without_its_rows_or_code(llama_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    (tmp_path / "secret_app.py").write_text(
        f"from {APP} import helpdesk, say\nRUNS = []\n"
        "async def main(row, client):\n"
        "    RUNS.append(row)\n"
        "    await say(client, 'Secret agent', 'Secret rules', row['ticket'])\n"
        "    return await helpdesk(row, client) if len(row['ticket']) % 5 else row['Secret column']\n"
    )
    fixed = f"records={in_words.__module__}:in_words"
    flags = ["--preset", "smoke", "--dataset_name", TICKETS, "--program", "secret_app:main", "--agent", fixed]
    flags += ["--model_name_or_path", llama_folder, "--max_completion_length", "3", "--threads", "1"]
    flags += [
        "--final_settings",
        "muted",
        "--num_generations",
        "2",
        "--output_dir",
        "run",
    ]
    main(["train", "dataset", *flags, "--max_steps", "2"])
    # Two settings in two tests and two validations, three muted agents, and two steps.
    assert len(sys.modules["secret_app"].RUNS) == 2 * (2 * 4 + 2 * 2) + 3 * 4 + 2 * 2 * 2
    assert weights(tmp_path / "run" / "checkpoint-2").count_nonzero() == len(weights(tmp_path / "run" / "adapter"))
    assert "Under quote credit" in read(tmp_path / "run" / "summary.json")["warm_start"]
    team = [each for each in read_episodes("run/episodes.jsonl") if each.setting == "final/team" and each.actions]
    assert [(turn.agent, turn.seat) for turn in team[0].turns][1:] == [("desk", 0), ("records", 1), ("desk", 0)]
    main(["train", "dataset", *flags, "--max_steps", "3", "--resume_from_checkpoint"])
    assert (tmp_path / "run" / "checkpoint-3").exists()

    main(["publish", "run", "--repo_id", "user/name", "--base_model", "some/base", "--dry_run", "out"])
    texts = [
        path.read_text() for path in (tmp_path / "out").rglob("*") if path.suffix in (".json", ".md", ".html", ".yaml")
    ]
    ticket = team[0].turns[0].call.messages[1]["content"]
    for private in ("Secret", "secret_app", "in_words", "tickets.csv", app.ASK, ticket):
        assert not any(private in text for text in texts), private
    assert "muted_records" in read(tmp_path / "out" / "results" / "1" / "summary.json")["stages"]["final"]["scores"]

    main(["publish", "run", "--repo_id", "user/name", "--dataset", "--dry_run", "episodes"])
    episodes = (tmp_path / "episodes" / "episodes.jsonl").read_text()
    assert not any(private in episodes for private in ("Secret rules", "Secret column", "secret_app", ticket))

    record = read(tmp_path / "run" / "adapter" / "collabtrain.json")
    record["game_args"] |= dict.fromkeys(["program", "solo_program", "scorer"], "planted:f")
    del record["game_args"]["program_digest"]
    (tmp_path / "run" / "adapter" / "collabtrain.json").write_text(json.dumps(record))
    (tmp_path / "planted.py").write_text("open('imported', 'w')")
    capsys.readouterr()
    assert "Name it again: --program planted:f --scorer planted:f" in refusal(capsys, ["eval", "run", "--threads", "1"])
    with pytest.raises(UsageError, match="Give program="):
        load_team("run")
    team = load_team("run", program=app.helpdesk, fixed_seats={"records": lambda chat: "Lyon"})
    result = team(ticket="Hi, Ada Berg here. Which city is my order going to?")
    assert [turn.agent for turn in result.turns] == ["desk", "records", "desk"] and result.messages[1].text == "Lyon"
    assert result.answer == result.messages[2].text and not (tmp_path / "imported").exists()


@pytest.mark.slow
def test_two_processes_share_the_runs_and_the_controls(llama_folder, tmp_path):
    (tmp_path / "counted.py").write_text(
        f"import os\nfrom {APP} import helpdesk\n"
        "async def main(row, client):\n"
        "    with open('runs.txt', 'a') as file:\n"
        "        file.write(os.environ['RANK'])\n"
        "    return await helpdesk(row, client)\n"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    config = str(ROOT / "recipes" / "accelerate" / "two_cpus.yaml")
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--config_file", config, "--main_process_port", port]
    flags = ["--preset", "smoke", "--dataset_name", TICKETS, "--program", "counted:main", "--final_settings", "swapped"]
    flags += [
        "--model_name_or_path",
        llama_folder,
        "--max_completion_length",
        "3",
    ]
    paths = os.pathsep.join([str(ROOT), *sys.path])
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": paths}
    command = [*launch, "-m", "collabtrain", "train", "dataset", *flags, "--output_dir", "run"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300, env=environment)
    ranks = (tmp_path / "runs.txt").read_text()
    assert ranks.count("0") == ranks.count("1") == (2 * (2 * 4 + 2 * 2) + 2 * 4 + 2 * 2 * 4) / 2
    assert "swapped_records" in read(tmp_path / "run" / "summary.json")["stages"]["final"]["scores"]
