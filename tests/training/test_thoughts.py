"""Qwen3's template drops earlier thoughts, so a run with thinking takes TRL's training template."""

from collabtrain import CollabConfig, CollabTrainer, load_player
from collabtrain.players import Sampling
from collabtrain.players.local import LocalModel
from collabtrain.rl.rows import to_rows
from tests import tiny
from tests.players.test_local import GAME, encode, trained
from tests.toy import Chorus, Dictation, Says, play


def test_a_dialogue_with_thinking_is_one_row_and_the_thoughts_stay_private(tmp_path):
    trainer = tiny.trainer(Chorus(), tmp_path, "qwen3", thinking_tokens=[8])
    replies = [encode("secret</think>", "qwen3"), encode("Hello<|im_end|>", "qwen3")]
    player = LocalModel(trainer.model, trainer.processing_class, Sampling(1.0, 9, (8,)), sampler=Dictation(*replies))
    partner = Says(lambda request: "Go on")
    turns = play(GAME, [player, partner], turns=6)[0].turns[::2]
    (row,) = to_rows([(turn.tokens, 1.0) for turn in turns])
    assert trained([row]) == sum(replies, []) * 3 and player.encoder.decode(row.ids).count("Go on") == 2
    assert "secret" not in str([request.chat for request in partner.requests])


def test_the_adapter_keeps_its_template_and_so_does_a_resumed_run(tmp_path):
    stock = tiny.tokenizer("qwen3").chat_template
    model = tiny.save("qwen3", tmp_path / "model")

    def trainer(folder, thinking):
        args = CollabConfig(str(tmp_path / folder), max_steps=1, hard_share=0, thinking_tokens=[thinking])
        return CollabTrainer(model, Chorus(), args, tiny.lora())

    assert trainer("plain", 0).processing_class.chat_template == stock
    for folder in ("new", "older"):
        begun = trainer(folder, 2)
        if folder == "older":
            begun.processing_class.chat_template = stock
        with begun.claim_output(None):
            begun.save_adapter(tmp_path / folder / "checkpoint-1")
        assert (trainer(folder, 2).processing_class.chat_template == stock) == (folder == "older")
        assert load_player(str(tmp_path / folder / "checkpoint-1")).encoder.keeps_thoughts == (folder == "new")
