"""Twin credit's values against plain Transformers, its quotes, and its keys."""

import random
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

from collabtrain import ModelSampler, PythonGame, RandomStarts, TwinCredit, load_game
from collabtrain.games.game import has_twin_prompt
from collabtrain.games.tasks import draw_tasks
from collabtrain.models.chat import ChatEncoder
from collabtrain.players import Sampling, Scripted
from collabtrain.players.local import LocalModel
from collabtrain.rl.audience import audience_of, private_texts
from collabtrain.rl.partners import Untrained
from collabtrain.rl.quotes import MOST, likeliest, sentences
from collabtrain.rl.rewards import Rewards
from collabtrain.rl.step import Policy, Step
from collabtrain.rl.twin import Twin
from collabtrain.rollout import Match, begin, rollout, views
from collabtrain.training.limits import limits_from_tasks
from tests import tiny
from tests.dataset.rows import game_on
from tests.rl.test_listener import Seated, Words, said, tokenizer

ROWS = [
    {
        "question": f"Who has {n}?",
        "context": f"Ann has a hat. Bo has {n}. Cy went very far away.",
        "answer": "Bo",
    }
    for n in range(20)
]
LIMIT = 24  # room for a question or a key, but not for a context


class Locker(PythonGame):
    """It has no key and no script, and takes any number for the answer."""

    name = "locker"

    def setup(self, rng):
        codes = rng.sample(range(100, 1000), 3)
        return {"codes": dict(zip("ABC", codes, strict=True)), "wanted": rng.choice("ABC"), "said": None}

    def observe(self, state, seat):
        if seat:
            return " ".join(f"Door {door} has {code}." for door, code in state["codes"].items())
        return f"Open door {state['wanted']}."

    def referee(self, state, messages):
        return [messages[-1].text] if len(messages) == (1 if self.twin else 3) else []

    def step(self, state, action):
        state["said"] = action

    def ended(self, state):
        return state["said"] is not None

    def score(self, state):
        return str(state["codes"][state["wanted"]]) in (state["said"] or "")


def speaker(model, limit=LIMIT, share_prefixes=True):
    sampler = ModelSampler(model, share_prefixes)
    sampler.sample = Words().sample
    return LocalModel(model, tokenizer(), Sampling(1.0, limit), sampler=sampler)


class Knowing(Twin):
    """A twin that has learnt to copy: the key is likely if and only if its prompt has that text."""

    def __init__(self, text):
        super().__init__(speaker(tiny.model()))
        self.text = text

    def logprobs(self, pairs):
        return [0.0 if self.text in chat[-1]["content"] else -5.0 for chat, _ in pairs]


def played(game, twin, players=None, credit=None, count=2, solo_share=0.0, valued=None, tells_all=False):
    credit = credit or TwinCredit()
    players = players or [speaker(tiny.model())] * game.seats
    value = credit.value
    if valued is not None:
        values = value.values
        value.values = lambda *arguments: valued.append((arguments[1], values(*arguments))) or valued[-1][1]
    explore = replace(credit.explore, tells_all=tells_all)  # or a question would have no samples to value
    step = Step(game, RandomStarts(), explore, value, Rewards([], None), credit, Seated(players), 4, solo_share)
    return step.play(Policy(players[0], None, {}, twin=twin), count, 0)


def supervised(play):
    return [(row.seat, said(row).removesuffix("<|im_end|>")) for row in play.rows if row.loss == "cross_entropy"]


def plain_logprob(model, question, context):
    """One prompt at a time, from the chat template's text."""
    cue = 'Now give the answer, in a few words. Begin with "The answer is".'
    chat = [
        {"role": "system", "content": "Answer from what you are told."},
        {"role": "user", "content": f"Context: {context}\nQuestion: {question}\n{cue}"},
    ]
    prompt = tokenizer().apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    key = tokenizer().encode("The answer is Bo.<|im_end|>", add_special_tokens=False)
    logits = model(torch.tensor([prompt + key])).logits[0, len(prompt) - 1 : -1]
    return float(logits.detach().log_softmax(-1)[range(len(key)), key].sum())


def tokens(text):
    return len(tokenizer().encode(text, add_special_tokens=False)) + 1


@pytest.mark.parametrize("share_prefixes", [True, False])
def test_a_message_is_worth_the_twins_log_probability_of_the_key_when_it_replaces_the_view(share_prefixes, tmp_path):
    game = game_on(tmp_path / "rows.csv", ROWS)
    valued = []
    played(game, Twin(speaker(tiny.model(initializer_range=0.3), share_prefixes=share_prefixes)), valued=valued)
    plain = tiny.model(initializer_range=0.3)  # not the model that speaks
    checked = set()
    for groups, by_group in valued:
        for group, values in zip(groups, by_group, strict=True):
            row = game.columns(group.start.episode.world.state)
            for sample, value in zip(group.samples, values, strict=True):
                text = sample.messages[0].text
                if sample.seat:
                    expected = plain_logprob(plain, row["question"], text) - 0.02 * tokens(text)
                else:  # the whole question fits, so nothing is worth more
                    whole = plain_logprob(plain, row["question"], row["context"])
                    expected = whole - abs(plain_logprob(plain, text, row["context"]) - whole)
                    expected -= 0.02 * max(0, tokens(text) - tokens(row["question"]))
                assert value == pytest.approx(expected, abs=1e-3)
                checked.add((sample.seat, sample.source))
    assert checked == {(0, "policy"), (0, "quote"), (1, "policy"), (1, "quote")}


def test_a_quote_that_beats_every_sample_is_supervised_and_played_on(tmp_path):
    game = game_on(tmp_path / "rows.csv", ROWS)
    play = played(game, Knowing("Who has"), count=1)
    question = game.columns(play.groups[0].start.episode.world.state)["question"]
    # To this twin the holder's messages are alike, so its short samples beat its quotes.
    best = max(play.groups[1].samples, key=lambda sample: sample.reward).messages[0].text
    assert supervised(play) in (
        [(0, question), (1, best), (0, "The answer is Bo.")],
        [(0, question), (0, "The answer is Bo.")] * play.groups[1].tied,
    )
    assert not any(any(row.advantages) for row in play.rows if row.loss == "policy_gradient")
    assert play.measures["twin/quote_rate"] == [True, False] and "reward" not in play.measures
    (trunk,) = (episode for episode in play.episodes if not episode.parent)
    assert [turn.source for turn in trunk.turns] == ["quote", "", "key"]
    assert [turn.get("source") for turn in trunk.to_json()["turns"]] == ["quote", None, "key"]


def test_a_question_that_is_told_unsampled_trains_as_if_it_had_won_its_group(tmp_path):
    game = game_on(tmp_path / "rows.csv", ROWS)
    sampled, told = (played(game, Knowing("Who has"), tells_all=tells_all) for tells_all in (False, True))
    assert [group.samples[0].seat for group in told.groups] == [1, 1]

    def askers_rows(play):
        return [(row.ids, row.advantages) for row in play.rows if row.loss == "cross_entropy" and row.seat == 0]

    assert len(askers_rows(told)) == 4 and askers_rows(told)[:2] == askers_rows(sampled)[:2]


def test_the_best_sample_is_imitated_where_no_quote_beats_it():
    play = played(Locker(), Twin(speaker(tiny.model(initializer_range=0.3))), credit=TwinCredit(quote_weight=0.0))
    bests = [max(group.samples, key=lambda sample: sample.reward) for group in play.groups]
    assert supervised(play)[:4] == [(best.seat, best.messages[0].text) for best in bests]


def test_a_quote_that_the_rules_forbid_is_not_taught():
    class Taboo(Locker):
        def referee(self, state, messages):
            actions = super().referee(state, messages)
            return ["foul"] if actions and not self.twin and "Open" in messages[0].text else actions

    for game, source in ((Locker(), "quote"), (Taboo(), "")):
        play = played(game, Knowing("Open door"), [speaker(tiny.model(), 40)] * 2, count=1)
        (trunk,) = (episode for episode in play.episodes if not episode.parent)
        assert trunk.turns[0].source == source and trunk.scores["score"] == 1


def test_a_partly_right_answer_is_no_key():
    class Partial(Locker):
        def score(self, state):
            return super().score(state) / 2

    game = Partial()
    assert Twin(speaker(tiny.model())).keys(game, begin(game, draw_tasks(game.env, "train", 0, 1))) == [None]


def test_quotes_are_no_part_of_the_policy_gradient(tmp_path):
    credit = TwinCredit(message_weight=1.0)
    play = played(game_on(tmp_path / "rows.csv", ROWS), Twin(speaker(tiny.model(initializer_range=0.3))), None, credit)
    assert not any(text.startswith("Move") for _, text in supervised(play))
    assert all(said(row).startswith("Move") for row in play.rows if row.loss == "policy_gradient")
    for group in play.groups:
        values = np.array(group.rewards)
        assert len(values) == 4
        (advantages,) = credit.advantages(None, [group])
        assert advantages == pytest.approx((values - values.mean()) / (values.std(ddof=1) + 0.5))


def test_without_quotes_only_answers_and_solo_play_are_supervised(tmp_path):
    game = game_on(tmp_path / "rows.csv", ROWS)
    play = played(game, Knowing("Who has"), credit=TwinCredit(0.0, 1.0), solo_share=0.5)
    assert supervised(play) == [(0, "The answer is Bo.")] * 2


@pytest.mark.parametrize(
    ("twin_reads", "change", "settings", "offered"),
    [
        ("?", {}, {}, True),
        ("?", {"answer": "yes"}, {}, True),  # the holder has been told the question, and so knows all
        ("!", {"question": "Is it Bo? " * 9}, {}, True),  # the asker, whose view names the key too, answers later
        ("!", {"question": "Who is it? Say so. " * 9, "answer": "Di"}, {}, False),
        ("!", {"question": "Who is it? Say so. " * 9, "options": '["Ann", "Bo"]'}, {"choices": "options"}, False),
    ],
)
def test_the_key_is_a_quote_only_of_a_speaker_that_could_know_it(twin_reads, change, settings, offered, tmp_path):
    valued = []
    game = game_on(tmp_path / "rows.csv", [row | change for row in ROWS], group=None, **settings)
    played(game, Knowing(twin_reads), valued=valued)
    quotes = [
        sample for groups, _ in valued for group in groups for sample in group.samples if sample.source == "quote"
    ]
    assert {sample.seat for sample in quotes if "answer is" in sample.messages[0].text} == ({1} if offered else set())
    assert all(sample.messages[0].output_tokens <= LIMIT for sample in quotes)


@pytest.mark.parametrize("seat", [0, 1])
def test_a_partner_with_no_probabilities_plays_once_and_is_not_trained(seat):
    players = [speaker(tiny.model(), 40)] * 2
    players[seat] = Untrained(Scripted("expert"))
    play = played(load_game("ask"), Twin(speaker(tiny.model())), players)
    assert {row.seat for row in play.rows} == {1 - seat} and len(play.groups) == 2


def test_the_twin_reads_what_the_later_speakers_will_know():
    """On two hops, seat 2 hears only seat 0's second message, so that must pass on what seat 1 said."""
    game = load_game("ask", "hops")
    (start,) = begin(game, draw_tasks(game.env, "train", 0, 1))
    (episode,) = rollout(game, [Match(start, [Scripted("expert")] * 3, 0)])
    question, first, second = private_texts(game, start)
    said = [turn.text for turn in episode.turns]
    audiences = [audience_of(game, episode.at(turn)) for turn in range(4)]
    assert [audience.texts for audience in audiences] == [
        ("", first, second),
        (question, "", second),
        ("", "", second),
        (question, said[1], ""),
    ]
    assert audiences[2].news == (question, said[1])


def test_what_a_reader_has_been_told_is_no_news_in_a_later_round(tmp_path):
    game = game_on(tmp_path / "rows.csv", ROWS, messages=4)
    play = played(game, Knowing("Who has"), count=1)
    (trunk,) = (episode for episode in play.episodes if not episode.parent)
    assert [group.samples[0].seat for group in play.groups] == [0, 1, 0, 1]
    assert audience_of(game, trunk.at(2)).news == () and trunk.turns[2].source == ""


@pytest.mark.parametrize("name", ["rows", "three", "dealt", "direct", "hops", "spread", "locker"])
def test_the_twins_prompt_from_the_true_views_is_the_solo_prompt(name, tmp_path):
    rows = [row | {"notes": "It rains.", "desk": "North", "facts": [row["question"], "It rains."]} for row in ROWS]
    settings = {"rows": {}, "three": {"views": ["question", "context", "notes"], "shared": "desk"}}
    settings["dealt"] = {"views": "facts", "shared": "desk"}
    if name in settings:
        game = game_on(tmp_path / "rows.jsonl", rows, **settings[name])
    else:
        game = Locker() if name == "locker" else load_game("ask", name)
    solo = game.alone()
    (start,) = begin(game, draw_tasks(game.env, "train", 0, 1))
    (view,) = views(solo, [(start, 0)])
    texts = private_texts(game, start)
    assert solo.twin_prompt(view, texts) == solo.prompt(view, 0, ())
    blank = str(solo.twin_prompt(view, [""] * game.seats))
    assert not any(sentence in blank for text in texts for sentence in sentences(text))


def test_a_game_with_no_key_gets_the_sentence_that_its_referee_rewards():
    game = Locker()
    starts = begin(game, draw_tasks(game.env, "train", 0, 5))
    states = [start.world.state for start in starts]
    expected = [f"Door {state['wanted']} has {state['codes'][state['wanted']]}." for state in states]
    assert Twin(speaker(tiny.model())).keys(game, starts) == expected


def test_where_no_key_is_found_nothing_is_supervised_and_the_outcome_is_the_value():
    class Unspoken(Locker):
        def score(self, state):
            return state["said"] == "sesame"

    play = played(Unspoken(), Twin(speaker(tiny.model())))
    assert not supervised(play) and set(play.measures["twin/keyless_rate"]) == {True}
    assert {reward for group in play.groups for reward in group.rewards} == {0.0}


def test_where_any_number_answers_the_opener_is_not_trained_to_guess():
    class Eager(Locker):
        def referee(self, state, messages):
            last = messages[-1]
            return [last.text] if last.seat == 0 and " has " in last.text else []

    play = played(Eager(), Knowing("Open door"), [speaker(tiny.model(), 40)] * 2, count=1)
    (trunk,) = (episode for episode in play.episodes if not episode.parent)
    assert [turn.source for turn in trunk.turns][::2] == ["quote", "key"] and trunk.scores["score"] == 1


def test_a_subclass_with_views_of_its_own_is_not_read_by_the_twin():
    class Structured(Locker):
        def view(self, observations, seat):
            return {"text": observations[seat]}

    @dataclass(frozen=True)
    class Twinless(Locker):
        twins = ()

    class Echoing(Locker):
        def unheard(self, view, seat, seats, blank):
            return blank

    assert [has_twin_prompt(level) for level in (Locker, Structured, Twinless, Echoing)] == [True, False, False, False]


def test_sentences_end_as_readers_expect():
    text = "J. Li paid $3.50. Was it e.g. tea?\nYes!  它很好。下雨了。"
    assert sentences(text) == ["J. Li paid $3.50.", "Was it e.g. tea?", "Yes!", "它很好。", "下雨了。"]


@pytest.mark.parametrize("separator", [" ", ""])
@pytest.mark.parametrize("seed", range(5))
def test_quotes_fit_are_few_and_find_the_clue_in_a_long_view(seed, separator):
    rng = random.Random(seed)
    known = [separator.join(rng.choices("甲乙丙丁", k=rng.randint(1, 90))) for _ in range(50)]
    known[rng.randrange(50)] += separator + "密"
    limit = rng.randint(3, 40)
    quotes = likeliest(known, "密 甲", limit, len)
    assert len(quotes) <= MOST and "密" in quotes[0]
    assert all(len(quote) <= limit and any(quote in sentence for sentence in known) for quote in quotes)


def test_limits_leave_room_for_a_long_question_and_a_long_key(tmp_path):
    def limits(**change):
        rows = [row | {"context": row["context"] * 20} | change for row in ROWS]
        return limits_from_tasks(game_on(tmp_path / f"{list(change)}.csv", rows, group=None), ChatEncoder(tokenizer()))

    question, answer = "Tell me. " * 20 + "Who?", "Bo " * 40
    assert max(limits()) < 64 < tokens(question) < limits(question=question)[0]
    assert limits(question=question)[1] < 64 < tokens(answer) < min(limits(answer=answer))
    rows = [
        row | {"question": row["question"] + question * (n % 5 == 0), "context": answer} for n, row in enumerate(ROWS)
    ]
    assert limits_from_tasks(game_on(tmp_path / "few.csv", rows, group=None), ChatEncoder(tokenizer()))[0] > tokens(
        question
    )
    assert limits_from_tasks(load_game("ask"), ChatEncoder(tokenizer())) == []  # its limit is a rule
