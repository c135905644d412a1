"""Reasoning stays private in every family's markup, and prompts do not change by the day."""

import pytest
from trl.chat_template_utils import add_response_schema

from collabenvs.maze import MapMaze
from collabtrain.models.chat import ChatEncoder
from collabtrain.models.reasoning import split_thinking
from collabtrain.players import Sampling
from collabtrain.players.local import LocalModel
from collabtrain.rl.demonstrations import Demonstrator
from tests import tiny
from tests.toy import Dictation, Says, play

GAME = MapMaze()
ANALYSIS = "<|channel|>analysis<|message|>"
FINAL = "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"
# The template as the family's makers wrote it; then what opens thinking, ends it, and leads on to the message.
MARKUP = {
    "gpt_oss": ("gptoss", ANALYSIS, "<|end|>", f"<|start|>assistant{FINAL}"),
    "gemma4_text": ("gemma4_v10", "<|channel>thought\n", "<channel|>", ""),
    "ministral3": ("mistral_medium_3_5", "[THINK]", "[/THINK]", ""),
    "qwen3_5_text": ("qwen3_5_think", "<think>\n", "</think>", ""),
}


@pytest.mark.parametrize(
    ("reply", "thinking", "message"),
    [
        (f"{ANALYSIS}secret{NEXT}{FINAL}Move up<|return|>", "secret", "Move up"),
        (f"<|start|>assistant{ANALYSIS}secret{NEXT}{FINAL}Move up", "secret", "Move up"),
        (f"secret{NEXT}{FINAL}Move up", "secret", "Move up"),
        (f"Move up{NEXT}{ANALYSIS}secret", "secret", "Move up"),
        (f"{ANALYSIS}secret", "secret", ""),
        (f"{ANALYSIS}secret{NEXT}", "secret", ""),
        (f"{ANALYSIS}secret{NEXT}<|channel|>fin", "secret", ""),
        (f"<|channel|>commentary to=tool <|constrain|>json<|message|>secret<|call|>{FINAL}Hi", "secret", "Hi"),
        ("<|channel|>final <|constrain|>json<|message|>{}", "", "{}"),
        ("analysisWe hide it.assistantfinalMove up", "We hide it.", "Move up"),
        ("analysisWe hide", "We hide", ""),
        ("<|channel>thought\nsecret\n<channel|>Move up", "secret", "Move up"),
        ("<|channel>thought\n<channel|>Move up", "", "Move up"),
        ("secret<channel|>Move up", "secret", "Move up"),
        ("Move up<|channel>thought\nsecret", "secret", "Move up"),
        ("[THINK]secret[/THINK]Move up", "secret", "Move up"),
        ("[THINK]sec[/THINK][THINK]ret[/THINK] Move up", "secret", "Move up"),
        ("[THINK]secret", "secret", ""),
        ("<seed:think>secret</seed:think>Move up", "secret", "Move up"),
        ("<thinking>\nsecret\n</thinking>\nMove up", "secret", "Move up"),
        ("analysis shows that I think [up] is final", "", "analysis shows that I think [up] is final"),
    ],
)
def test_a_reply_is_split_in_any_markup(reply, thinking, message):
    assert split_thinking(reply) == (thinking, message)


@pytest.fixture(params=["ours", "the makers'", "the makers', with a response template"])
def tokenizer(request, family):
    tokenizer = tiny.tokenizer(family)
    if request.param != "ours":
        tokenizer.chat_template = tiny.from_trl(MARKUP[family][0]).read_text()
    has_schema = "response" in request.param and family != "ministral3"  # TRL knows none for it
    return add_response_schema(tokenizer) if has_schema else tokenizer


def two_turns(tokenizer, *replies, thinking=0):
    """Seat 0's turns, the first in full as text, and all that its partner was shown. The last reply ends a turn."""
    encoder = ChatEncoder(tokenizer)
    ids = [encoder.encode(reply) for reply in replies]
    ids[-1].append(encoder.end_of_turn)
    player = LocalModel(tiny.model(), tokenizer, Sampling(1.0, 40, (thinking,)), sampler=Dictation(*ids))
    player.encoder = encoder  # without the stop tokens of that model
    partner = Says(lambda request: "Go on")
    turns = play(GAME, [player, partner], turns=4)[0].turns[::2]
    text = encoder.decode(turns[0].tokens.prompt + turns[0].tokens.completion[:-1])
    return turns, text, str([request.chat for request in partner.requests])


@pytest.mark.parametrize("family", MARKUP)
class TestEachFamily:
    def test_thinking_that_ends_by_itself(self, family, tokenizer):
        _, opening, end, to_message = MARKUP[family]
        turns, text, shown = two_turns(tokenizer, f"zqx{end} and on", "Hello", thinking=20)
        assert text.endswith(f"{opening}zqx{end}{to_message}Hello") and text.count(opening) == 1
        assert [(turn.text, turn.thinking, turn.cut) for turn in turns] == [("Hello", "zqx", False)] * 2
        assert "Hello" in shown and "zqx" not in shown
        assert turns[0].tokens.sampled.count(False) == len(tokenizer.tokenize(to_message))

    def test_thinking_that_runs_out(self, family, tokenizer):
        _, opening, end, to_message = MARKUP[family]
        turns, text, shown = two_turns(tokenizer, "zqxzqx", "Hello", thinking=3)
        assert text.replace("\n", "").endswith(f"{opening.strip()}zqx{end}{to_message}Hello")
        assert (turns[0].text, turns[0].thinking) == ("Hello", "zqx") and "zqx" not in shown

    def test_thinking_that_was_not_asked_for(self, family, tokenizer):
        _, opening, end, to_message = MARKUP[family]
        before = NEXT if family == "gpt_oss" else ""  # there the prompt has opened the final channel
        turns, text, shown = two_turns(tokenizer, f"{before}{opening}zqx{end}{to_message}Hello")
        assert (turns[0].text, turns[0].thinking) == ("Hello", "zqx") and "zqx" not in shown

    def test_a_warm_start_teaches_the_message_where_the_model_would_write_it(self, family, tokenizer):
        _, _, end, to_message = MARKUP[family]
        encoder = ChatEncoder(tokenizer)
        teacher = Demonstrator(Says(lambda request: "Hello"), encoder, Sampling(thinking_tokens=(8,)))
        tokens = play(GAME, [teacher] * 2, turns=1)[0].turns[0].tokens
        assert encoder.decode(tokens.completion[:-1]).replace("\n", "") == f"{end}{to_message}Hello"

    def test_an_empty_message_does_not_end_the_dialogue(self, family, tokenizer):
        turns, _, _ = two_turns(tokenizer, "")
        assert [turn.text for turn in turns] == ["", ""]


def test_without_thinking_gpt_oss_starts_in_the_final_channel():
    assert two_turns(tiny.tokenizer("gpt_oss"), "Hello")[1].endswith(f"<|start|>assistant{FINAL}Hello")


def with_response_template(anchor):
    tokenizer = tiny.tokenizer()
    fields = {"reasoning_content": {"open": "((", "close": "))"}, "content": {"close": "<|im_end|>"}}
    tokenizer.response_template = {"start_anchor": anchor, "fields": fields}
    return tokenizer


@pytest.mark.parametrize(("reply", "message"), [("((zqx))Hello", "Hello"), ("((zqx", "")])
def test_markup_that_only_the_tokenizer_knows_is_private(reply, message):
    turns, _, shown = two_turns(with_response_template("<|im_start|>assistant\n"), reply)
    assert (turns[0].text, turns[0].thinking) == (message, "zqx") and "zqx" not in shown


def test_a_response_template_for_another_chat_template_is_not_used():
    assert two_turns(with_response_template("<|turn>model\n"), "Hello")[0][0].text == "Hello"


@pytest.mark.parametrize(
    ("template", "date"),
    [
        (tiny.written("llama3"), "26 Jul 2024"),
        (tiny.from_trl("llama3_2"), "26 Jul 2024"),
        (tiny.from_trl("gptoss"), "2024-07-26"),
        (tiny.from_trl("mistral_medium_3_5_v2"), "2024-07-26"),
    ],
)
def test_a_template_gets_a_fixed_date_which_is_recorded(template, date):
    tokenizer = tiny.tokenizer("llama3")
    tokenizer.chat_template = template.read_text()
    player = LocalModel(tiny.model(), tokenizer)
    chat = [{"role": "user", "content": "strftime_now('%Y')"}]
    assert date not in tokenizer.apply_chat_template(chat, tokenize=False)
    assert date in player.encoder.render(chat) and chat[0]["content"] in player.encoder.render(chat)
    assert player.describe()["template_date"] == "2024-07-26"


def test_smollm2s_prompt_is_its_templates_own():
    player = LocalModel(tiny.model(), tiny.tokenizer())
    chat = [{"role": role, "content": text} for role, text in [("user", "a"), ("assistant", ""), ("user", "b")]]
    expected = tiny.tokenizer().apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    assert (player.encoder.render(chat), player.encoder.render(chat, True)) == (expected, expected + "<think>\n")
    assert "template_date" not in player.describe()
