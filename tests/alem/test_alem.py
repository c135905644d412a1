"""These need `alem-env`, so `make test-slow` runs them in an environment of their own."""

import random

import jax
import numpy as np
import pytest

from collabenvs.alem import CompactAlem, OfficialAlem, upstream
from collabenvs.alem.frames import UNREAD
from collabenvs.alem.replies import action_names, message_in, read_actions, tagged
from collabtrain import UsageError, evaluate, read_episodes, write_report
from collabtrain.episode import Turn
from collabtrain.games.tasks import draw_tasks, split_of, task_id
from collabtrain.report.notes import evaluation_notes
from collabtrain.rl.audience import answer_of, private_texts, solo_chat
from collabtrain.rl.starts import RandomStarts, play_script
from collabtrain.rollout import views
from collabtrain.testing import check_game
from tests import tiny
from tests.reading.chatty import Chatty
from tests.toy import Says, play

pytestmark = pytest.mark.alem


@pytest.fixture(scope="module")
def official():
    return OfficialAlem()


@pytest.fixture(scope="module")
def compact():
    return CompactAlem(steps=12)


def test_the_test_split_is_the_official_seeds_and_no_other_split_has_them(official):
    tasks = draw_tasks(official.env, "test", 5, 20)
    assert [task.seed for task in tasks] == list(range(9999, 10019))
    assert {split_of(official.env, task_id(official.env, task)) for task in official.env.official_tasks} == {"test"}
    assert min(task.seed for task in draw_tasks(official.env, "train", 0, 50)) > 11_000


@pytest.mark.parametrize("script", ["expert", "random"])
def test_the_authors_wrapper_gives_our_text_and_scores(official, script):
    (episode,) = play(official, [script] * 3, split="test", decisions=14)
    wrapper = upstream.wrapper("easy")
    texts, state, key = wrapper.reset(jax.random.PRNGKey(9999))
    for step, moment in enumerate(episode.decisions()):
        for seat, view in enumerate(views(official, [(moment, seat) for seat in range(3)])):
            assert official.observation(view.history()[-1][seat], seat) == tuple(texts[seat]["text"].values())
        if step < len(episode.actions):
            names = [action_names(seat)[action] for seat, action in enumerate(episode.actions[step])]
            texts, state, *_, key = wrapper.step(state, names, key)
    theirs = upstream.module("alem_coop.envs.common").compute_score(state, True, wrapper.static_env_params)
    for ours, name in [("total", ""), ("base", "normal_"), ("coordination", "coord_")]:
        assert episode.world.scores[ours] == pytest.approx(100 * theirs[f"Team/{name}reward_pct_of_max"][0])
    assert sum(episode.rewards) == pytest.approx(episode.world.scores["total"], abs=1e-4)
    assert script == "random" or episode.world.scores["coordination"] > 0


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("I could <action>Do</action>, but no.\r\n<ACTION> move  west </ACTION>", 1),
        ("Use the <action> tag. <action>Do</action>", 5),
        ("<action>Give to Agent 2</action>", 55),
        ("<action>Give to Agent 1</action>", None),  # itself
        ("<action>Move Up</action>", None),
        ("<action>move right</action>", None),
        ("Move East", None),
        ("<scratchpad>next: <action>Do</action></scratchpad>", None),
    ],
)
def test_actions_are_read_strictly(reply, action):
    assert read_actions(reply, [1]) == (None if action is None else [action])


def prompts(game, steps=10):
    def reply(request):
        mark = f"{request.seat}-{request.turn // 3}"
        notes = f"<scratchpad>note {mark} <communication>leak</communication></scratchpad>" * (request.turn < 6)
        return f"thought {mark}<action>Noop</action><communication>said {mark}\n{'x' * 500}</communication>{notes}"

    player = Says(reply)
    play(game, [player] * 3, decisions=steps)
    return ["\n".join(part["content"] for part in request.chat) for request in player.requests]


def test_the_protocol_keeps_what_it_should_and_shares_only_messages(official):
    told = prompts(official)
    assert "said" not in told[2]  # a message arrives at the next step
    last = told[-2]  # of agent 1, at step 9
    assert [step for step in range(12) if f"Step: {step}/" in last] == list(range(2, 10))
    assert [step for step in range(10) if f"said 0-{step}" in last] == [5, 6, 7, 8]
    assert "x" * 391 in last and "x" * 392 not in last
    assert "note 1-1" in last and "note 1-0" not in last and "note 0-" not in last and "note 2-" not in last
    assert "thought 1-8" in last and last.count("thought ") == 1
    assert "Agent 0: leak" not in last


@pytest.mark.parametrize(
    ("switch", "word"), [("messages", "said"), ("scratchpad", "note 1"), ("reasoning", "thought 1")]
)
def test_each_ablation_removes_its_part(switch, word):
    last = prompts(OfficialAlem(**{switch: False}), steps=3)[-2]
    assert [each in last for each in ("said", "note 1", "thought 1")].count(True) == 2 and word not in last


def test_an_unreadable_reply_is_a_noop_with_feedback(official):
    player = Says(lambda request: "Move East" if request.seat == 0 else Turn("<action>Do</action>", cut=True))
    (episode,) = play(official, [player, player, "random"], decisions=2)
    assert episode.actions[0][:2] == [UNREAD, UNREAD] and not episode.turns[0].valid
    assert "played as Noop" in player.requests[-2].chat[-1]["content"]
    assert "played as Noop" not in player.requests[0].chat[-1]["content"]


def test_a_chatty_expert_plays_as_the_bare_one(compact):
    bare, chatty = (play(compact, [player] * 3, count=2) for player in ("expert", Chatty("expert")))
    assert [episode.actions for episode in chatty] == [episode.actions for episode in bare]


def test_the_full_wording_names_the_actions(compact):
    speaker = Says(lambda request: "<action>**Do**.</action>")
    (episode,) = play(compact.explained(), [speaker] * 3, decisions=1)
    assert "Move South" in speaker.requests[0].chat[0]["content"] and episode.turns[0].valid


def test_conformance(compact):
    check_game(compact, episodes=10)


def test_results_say_what_is_official_and_never_call_the_scripts_a_floor(official, compact, tmp_path):
    results = evaluate(compact, "scripted:expert", partner="scripted:random", episodes=3, output_dir=tmp_path)
    notes = " ".join(evaluation_notes(results))
    assert "Unofficial" in notes and "baseline" in notes and "floor" not in notes
    assert {"base", "coordination", "handover", "hard_sync"} <= set(results["details"]["team"]["other_scores"])
    assert {each.task["seed"] for each in read_episodes(tmp_path / "episodes.jsonl")} == {9999, 10000, 10001}
    write_report([tmp_path], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "needs a handover" in page and "floor" not in page.partition("<script")[0]

    job = {"players": [{"sampling": {"temperature": 1.0, "max_new_tokens": None}}], "split": "test"}
    job |= {"episodes": 20, "samples_per_task": 1}
    assert "Unofficial" not in OfficialAlem(difficulty="Hard").caveat(job)
    assert "seeds" in official.caveat(job | {"episodes": 2})
    assert "messages" in OfficialAlem(messages=False).caveat(job)
    with pytest.raises(UsageError, match="messages"):
        evaluate(compact, "scripted:expert", settings=["muted"])


def test_windows_begin_near_a_chance_to_coordinate(compact):
    starts = RandomStarts(hard_share=1.0, lead_in="expert", window=3).draw(compact, 3, 0)
    assert all(start.decisions == len(start.episode.rewards) + 3 for start in starts)
    assert min(start.episode.task["seed"] for start in starts) > 11_000
    played = list(zip(starts, play_script(compact, starts, "expert", 0), strict=True))
    gains = [end.world.scores["total"] - start.episode.world.scores["total"] for start, end in played]
    assert [start.earned(compact, end) for start, end in played] == pytest.approx(gains, abs=1e-4)
    assert np.count_nonzero(gains) >= 2


@pytest.mark.parametrize("algo", ["grpo", "ppo"])
def test_a_step_of_training_plays_windows(compact, tmp_path, algo):
    trainer = tiny.trainer(
        compact, tmp_path, algo=algo, lead_in="expert", window=2, num_generations=2, log_completions=True
    )
    trainer.train()
    episodes = read_episodes(tmp_path / "rollouts" / "step-1.jsonl")
    assert {sum(turn.tokens is not None for turn in episode.turns) for episode in episodes} <= {3, 6}
    assert len(episodes) == 4


def test_twin_credit_teaches_each_seat_what_the_talking_script_tells_and_the_solo_script_does(compact):
    (start,) = RandomStarts(hard_share=1.0, lead_in="expert", window=3).draw(compact, 1, 0)
    moment, solo = start.episode, compact.alone()
    texts = private_texts(compact, moment)
    (whole,) = views(solo, [(moment, 0)])
    assert any(texts) and solo_chat(compact, moment, texts) == solo.prompt(whole, 0, ())
    assert solo_chat(compact, moment, [""] * 3) != solo.prompt(whole, 0, ())

    key = solo.answer_key(moment.world.state, 0, ())
    assert key == solo.scripts["expert"](whole, 0, (), random.Random(0))
    replies = [compact.team_key(key, seat, text) for seat, text in enumerate(texts)]
    assert [action for text in replies for action in tagged(text, "action")] == tagged(key, "action")
    assert [message_in(text) or "" for text in replies] == texts
    assert answer_of(compact, moment, key) == replies[0]
