"""The pretrained SmolLM2 models on five games, the largest behind llama.cpp's server, and their table.

    python eval/chat_models.py SmolLM2-1.7B-Instruct-Q4_0.gguf xquad_en.jsonl

The table goes to eval/results/chat_models.md, and the episodes beside it.
"""

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_server import serving
from training_runs import RESULTS, keep_episodes

from collabtrain import Turn, evaluate, load_game, load_player
from collabtrain.cli import table
from collabtrain.players import Failure, Player, Request, Sampling
from collabtrain.players.endpoint import Endpoint
from collabtrain.processes import prepare_process
from collabtrain.records.files import read_json, write_json
from collabtrain.report.display import ProgressLines

SIZES = ("135M", "360M", "1.7B")
EPISODES = {"maze": 24, "craft": 4, "drills": 3, "ask": 24, "dataset": 10}  # the 1.7B needs about an hour for these
SLOTS = 4


class Remembering(Endpoint):
    """Asks for each greedy reply once, as a local model does, and keeps it on disk for a later run."""

    def __init__(self, model: str, url: str, store: Path) -> None:
        super().__init__(model, f"{url}/v1", Sampling(), concurrency=SLOTS, timeout=900)
        self.name = model  # the port differs from run to run
        self._store = store
        stored = read_json(store)["replies"] if store.exists() else {}
        self._answered = {chat: Turn.from_json(turn) for chat, turn in stored.items()}

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        new = {str(request.chat): request for request in requests if str(request.chat) not in self._answered}
        chats = sorted(new)  # neighbours share a prefix, which a slot keeps
        replies = dict(zip(chats, super().reply([new[chat] for chat in chats]), strict=True))
        self._answered |= {chat: turn for chat, turn in replies.items() if isinstance(turn, Turn)}
        write_json(self._store, {"replies": {chat: vars(turn) for chat, turn in self._answered.items()}})
        return [(self._answered | replies)[str(request.chat)] for request in requests]


@contextlib.contextmanager
def playing(size: str, flags: argparse.Namespace) -> Iterator[Player]:
    if size == SIZES[-1]:
        with serving(flags.llama_server, flags.gguf, SLOTS, 1024, flags.threads) as url:
            yield Remembering(flags.gguf.stem, url, flags.runs / f"{flags.gguf.stem}.json")
    else:
        yield load_player(f"HuggingFaceTB/SmolLM2-{size}-Instruct")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--games", nargs="+", choices=EPISODES, default=list(EPISODES))
    parser.add_argument("--llama_server", default="llama-server")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished evaluations here are not repeated")
    flags = parser.parse_args()
    prepare_process(flags.threads)
    game_args = {"dataset": {"dataset_name": flags.rows, "group": "title"}}
    folders = {(size, name): flags.runs / f"chat-{size}-{name}" for size in flags.sizes for name in flags.games}
    for size in flags.sizes:
        if due := [name for name in flags.games if not (folders[size, name] / "results.json").exists()]:
            with playing(size, flags) as player:
                for name in due:
                    game, folder = load_game(name, **game_args.get(name, {})), folders[size, name]
                    evaluate(game, player, episodes=EPISODES[name], output_dir=folder, progress=ProgressLines())
    for (size, name), folder in folders.items():
        if name != "dataset":  # its episodes quote the data
            keep_episodes(f"chat_{size}_{name}", folder)
    with (RESULTS / "chat_models.md").open("w") as file, contextlib.redirect_stdout(file):
        table.main(list(map(str, folders.values())))


if __name__ == "__main__":
    main()
