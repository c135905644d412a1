"""The wording and the token limit that an evaluation gives a model follow the record of its weights."""

import json
import shutil

import pytest

from collabenvs.maze import LocalMaze
from collabtrain import evaluate, load_game, load_player
from collabtrain.cli import main
from collabtrain.evaluation.lineups import worded
from collabtrain.evaluation.playing import Retrying
from collabtrain.players import Sampling
from collabtrain.players.limits import limit_for_untrained
from collabtrain.players.local import LocalModel
from collabtrain.players.referee import ReadingRequest
from collabtrain.players.trained_levels import levels_trained
from tests import tiny
from tests.models import saved
from tests.players.test_endpoint import completion, error, server
from tests.toy import Chorus, Dictation, Says, play

__all__ = ["server"]

MAZE = {"game": "maze", "level": "local", "game_args": {}}
ASK = {"game": "ask", "level": "direct", "game_args": {}, "warm_start": "It was taught.", "gap_origin": "pretrained"}


@pytest.fixture(scope="module")
def adapter(llama_folder, tmp_path_factory):
    return saved.save(llama_folder, tmp_path_factory.mktemp("adapter"))[0]


def recorded(source, folder, record):
    shutil.copytree(source, folder)
    if record:
        (folder / "collabtrain.json").write_text(json.dumps({"format": 1} | record))
    return str(folder)


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(
    ("record", "wording"),
    [
        (None, "full"),
        (MAZE, "terse"),
        (MAZE | {"roles": ["", ""], "max_new_tokens": [4, 8]}, "terse"),
        (MAZE | {"level": "map"}, "full"),
        (MAZE | {"game_args": LocalMaze().explained().args}, "full"),
        (MAZE | {"game_args": {"prompts": "withheld"}}, "terse"),
        (ASK, "full"),
        (ASK | {"mix": ["drills", "maze/map=2"]}, "full"),
        (ASK | {"mix": ["drills", 'Maze/Local{"size": 4}=0.5']}, "terse"),
        (ASK | {"mix": ["maze=2"]}, "terse"),
        (ASK | {"earlier": levels_trained(ASK | {"earlier": levels_trained(MAZE)})}, "terse"),
        (ASK | {"earlier": levels_trained(ASK)}, "full"),
    ],
)
def test_only_weights_that_learnt_the_terse_wording_get_it(adapter, llama_folder, tmp_path, merged, record, wording):
    player = load_player(recorded(llama_folder if merged else adapter, tmp_path / "weights", record))
    assert worded(LocalMaze(), "auto", player, None).wording_name == wording


def test_a_roles_folder_has_its_adapters_record(adapter, tmp_path):
    role = recorded(adapter, tmp_path / "all" / "role_b", None)
    (tmp_path / "all" / "collabtrain.json").write_text(json.dumps({"format": 1} | MAZE))
    assert worded(LocalMaze(), "auto", load_player(role), None).wording_name == "terse"


def test_the_command_and_the_function_agree(adapter, tmp_path):
    folder = recorded(adapter, tmp_path / "weights", ASK | {"mix": ["drills"], "max_new_tokens": [1]})
    main(["eval", folder, "--game", "maze", "--episodes", "1", "--threads", "1", "--output_dir", str(tmp_path / "out")])
    assert json.loads((tmp_path / "out" / "results.json").read_text())["wording"] == "full"
    assert evaluate(LocalMaze(), folder, episodes=1)["wording"] == "full"


def lengths(game, player, evaluated=True, turns=1):
    """Of the messages of a model that never stops."""
    player.sampler = Dictation(tiny.tokenizer().encode("e", add_special_tokens=False) * 2000)
    (episode,) = play(game, [Retrying(player) if evaluated else player] * game.seats, turns=turns)
    return [turn.output_tokens for turn in episode.turns]


def untrained(context=8192, **sampling):
    return LocalModel(tiny.model(max_position_embeddings=context), tiny.tokenizer(), Sampling(**sampling))


@pytest.mark.parametrize(
    ("name", "level", "in_training", "in_evaluation"),
    [
        ("maze", "local", 24, 512),
        ("maze", "walk", 384, 1024),
        ("craft", "mini", 16, 512),
        ("craft", "paper", 400, 400),
        ("drills", "short", 32, 512),
    ],
)
def test_an_untrained_model_has_room_in_an_evaluation_only(name, level, in_training, in_evaluation):
    game = load_game(name, level)
    assert set(lengths(game, untrained(), evaluated=False)) == {in_training}
    assert set(lengths(game, untrained())) == {in_evaluation}


def test_a_limit_that_was_trained_with_or_asked_for_stays(adapter, local, tmp_path):
    assert lengths(local, untrained(max_new_tokens=7)) == [7]
    assert lengths(local, LocalModel(tiny.adapted(), tiny.tokenizer())) == [24]
    for name, record, limit in [("a", MAZE, 24), ("b", MAZE | {"max_new_tokens": [12]}, 12), ("c", ASK, 512)]:
        player = load_player(recorded(adapter, tmp_path / name, record))
        assert lengths(local, player) == [limit]
        assert limit_for_untrained(local, [player]) == (512 if limit == 512 else None)


@pytest.mark.parametrize(
    ("record", "in_training", "in_evaluation", "described"),
    [
        (MAZE, 12, 12, 12),
        (ASK | {"mix": ["maze=2"]}, 12, 12, 12),
        (MAZE | {"level": "map"}, 24, 512, None),
        (ASK, 24, 512, None),
        (ASK | {"earlier": levels_trained(MAZE)}, 24, 24, None),
    ],
)
def test_a_recorded_limit_holds_only_where_it_was_trained(
    adapter, local, tmp_path, record, in_training, in_evaluation, described
):
    folder = recorded(adapter, tmp_path / "weights", record | {"max_new_tokens": [12]})
    player = load_player(folder)
    assert lengths(local, player, evaluated=False) + lengths(local, player) == [in_training, in_evaluation]
    assert player.describe_in(local)["sampling"]["max_new_tokens"] == described
    assert limit_for_untrained(local, [player]) == (512 if in_evaluation == 512 else None)
    assert lengths(local, load_player(folder, max_new_tokens=12)) == [12]


def test_a_recorded_limit_neither_breaks_asks_rule_nor_cuts_off_a_referee(adapter, local, tmp_path):
    player = load_player(recorded(adapter, tmp_path / "weights", MAZE | {"max_new_tokens": [24]}))
    assert lengths(load_game("ask"), player, turns=3) == [256, 14, 256]
    asked = Says(lambda request: "Hm.")
    play(local, [asked] * 2, turns=1)
    assert player.reply([ReadingRequest.of(asked.requests[0], "Hm.")])[0].output_tokens == 128


def test_a_games_own_limit_stays():
    class Brief(LocalMaze):
        message_tokens = 8

    assert lengths(Brief(), untrained()) == [8]
    assert set(lengths(Chorus(), untrained())) == {3}


@pytest.mark.parametrize(("level", "limits"), [("direct", [256, 14, 256]), ("back", [14, 14, 14, 14, 256])])
def test_in_ask_a_seat_with_notes_keeps_the_short_limit(level, limits):
    game = load_game("ask", level)
    assert lengths(game, untrained(), turns=len(limits)) == limits
    assert lengths(game.alone(), untrained()) == [256]


def test_nor_does_an_endpoints_room_to_think_let_it_pass_on_more_notes(server):
    notes = "The fork is in the shed. " * 5
    server.trouble = lambda request: (200, completion(notes, reasoning="hm"))
    (episode,) = play(load_game("ask"), [Retrying(load_player(server.name))] * 2)
    assert [(turn.text.count("shed"), turn.cut) for turn in episode.turns] == [(5, False), (2, True), (5, False)]


def test_the_room_shrinks_to_fit_a_local_context(local):
    prompt = play(local, [untrained(max_new_tokens=1)] * 2, turns=1)[0].turns[0].input_tokens
    assert lengths(local, untrained(context=prompt + 100)) == [100]
    (episode,) = play(local, [Retrying(untrained(context=prompt + 23))] * 2)
    assert (episode.ending, episode.turns) == ("truncated", ())


@pytest.mark.parametrize(("room", "ending"), [(100, ""), (23, "truncated")])
def test_the_room_shrinks_to_fit_a_servers_context(server, local, room, ending):
    player = load_player(server.name)
    server.trouble = lambda request: error(400, "maximum context length") if request["max_tokens"] > room else None
    assert play(local, [Retrying(player)] * 2, turns=1)[0].ending == ending
    assert server.requests[-1]["max_tokens"] == (24 if ending else 64)
