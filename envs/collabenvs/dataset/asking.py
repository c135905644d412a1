"""Asking a teacher. Each reply is kept as it comes, so that no question is put twice."""

import gc
import hashlib
import json
import re
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import FileLock

from collabtrain import Failure, Player, Request, Turn, UsageError, processes
from collabtrain.players import CONTEXT_FULL, BySeat, Scripted, ask
from collabtrain.players.human import Human
from collabtrain.players.loading import PlayerLike, load_player, names_a_model
from collabtrain.records import answers
from collabtrain.terminal import duration, say

if TYPE_CHECKING:  # torch is slow to import
    from collabtrain.players.local import LocalModel

BATCH = 32  # the most replies that a kill can cost
ANSWER_TOKENS = 32  # of a local teacher
LOST_SHARE = 0.02  # some requests always fail; more than these are an outage
_CLOSING = re.compile(r'["”\n]')
# What a description says of the machine or the server of the day, and not of the teacher.
_INCIDENTAL = ("device", "refused_parameters", "thinking_switch", "thinks_unasked")


class Reply(NamedTuple):
    text: str
    fault: str = ""  # why it is no whole reply


LOST = Reply("", "lost")


def name_of(teacher: PlayerLike) -> str:
    """For records, so with no URL and no path. What stands in brackets is not published."""
    if not isinstance(teacher, str):
        teacher = load_player(teacher).name
        if not teacher.lower().startswith("openai:"):
            return f"a player in Python ({Path(teacher).name})"
    if teacher.lower().startswith("openai:"):
        return "openai:" + teacher[7:].partition("@")[0].rpartition("/")[2]
    if not names_a_model(teacher):
        return f"a player in Python ({teacher})"
    return f"a local model ({Path(teacher).resolve().name})" if Path(teacher).exists() else teacher


def replies_of(teacher: PlayerLike, requests: Sequence[Request], lead_in: str) -> list[Reply]:
    """Only a launch's first process asks, and all get the replies. A teacher that is loaded here is freed."""
    asker = _Asker(teacher, lead_in, len(requests))
    # Prompts that begin alike then share a batch, in which their common part is computed once.
    order = sorted(range(len(requests)), key=lambda place: str(requests[place].chat))
    replies: dict[int, Reply] = {}
    for start in range(0, len(order), BATCH):
        places = order[start : start + BATCH]
        # Batch by batch, or the others' wait would time out.
        found = processes.on_first(asker.replies, [requests[place] for place in places])
        replies.update(zip(places, found, strict=True))
    del asker
    gc.collect()
    processes.release_freed_memory()  # the threads that loaded it would keep its memory for themselves
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    return [replies[place] for place in range(len(requests))]


class _Asker:
    def __init__(self, teacher: PlayerLike, lead_in: str, total: int) -> None:
        self.teacher = teacher
        self.lead_in = lead_in
        self.total = total
        self.player: Player | None = None
        self.done = self.asked = self.lost = 0
        self.began = self.said = time.monotonic()

    def replies(self, requests: Sequence[Request]) -> list[Reply]:
        if self.player is None:
            self._load()
        prompts = [_digest([request.chat, self.lead_in]) for request in requests]
        try:
            # Under the lock, so that of two jobs that start together only one asks.
            with FileLock(f"{self.file}.lock"), closing(sqlite3.connect(self.file, isolation_level=None)) as kept:
                kept.execute("CREATE TABLE IF NOT EXISTS replies (prompt TEXT PRIMARY KEY, reply TEXT)")
                for _ in range(2):  # a lost reply is asked for once more
                    known = _read(kept, prompts)
                    new = {prompt: each for prompt, each in zip(prompts, requests, strict=True) if prompt not in known}
                    self._ask_and_keep(new, kept)
                known = _read(kept, prompts)
        except sqlite3.Error as error:
            raise UsageError(f"Cannot keep replies in {self.file}: {error}. If it is damaged, delete it.") from error
        replies = [known.get(prompt, LOST) for prompt in prompts]
        self._count(replies)
        return replies

    def _load(self) -> None:
        player = load_player(self.teacher)
        self.player = player.players[0] if isinstance(player, BySeat) else player
        if isinstance(player, Scripted | Human):
            raise UsageError(f"{player.name} cannot teach. Give --teacher a model, an endpoint or a function.")
        described = {key: value for key, value in self.player.describe().items() if key not in _INCIDENTAL}
        answers.store().mkdir(parents=True, exist_ok=True)
        self.file = answers.store() / f"replies-{_digest(described)[:16]}.sqlite"
        self.began = self.said = time.monotonic()

    def _ask_and_keep(self, requests: dict[str, Request], kept: sqlite3.Connection) -> None:
        if not requests:
            return
        if not self.asked:
            say(
                f"Labelling {self.total - self.done} rows with {name_of(self.teacher)}. Replies are kept in {self.file}"
            )
        self.asked += len(requests)
        turns = dict(zip(requests, self._turns(list(requests.values())), strict=True))
        replies = {prompt: _reply_of(turn) for prompt, turn in turns.items()}
        settled = [(prompt, json.dumps(reply)) for prompt, reply in replies.items() if reply != LOST]
        kept.execute("BEGIN")
        kept.executemany("INSERT INTO replies VALUES (?, ?)", settled)
        kept.execute("COMMIT")
        for turn in turns.values():
            if isinstance(turn, Failure) and turn.error:
                raise UsageError(f"{turn.error} Its other replies are kept. Mend it, and run again.") from turn.error

    def _turns(self, requests: Sequence[Request]) -> Sequence[Turn | Failure]:
        assert self.player is not None
        local = sys.modules.get("collabtrain.players.local")  # it imports torch
        if local and isinstance(self.player, local.LocalModel) and not any(self.player.sampling.thinking_tokens):
            return _quoted_answers(self.player, requests, self.lead_in)
        return ask([(self.player, request) for request in requests])

    def _count(self, replies: Sequence[Reply]) -> None:
        self.done += len(replies)
        self.lost += replies.count(LOST)
        if self.lost > max(1, LOST_SHARE * self.total):
            raise UsageError(
                f"{self.lost} replies of {name_of(self.teacher)} were lost. The others are kept. "
                "Check the teacher, and run the same command to go on."
            )
        now = time.monotonic()
        if self.asked and now - self.said > 15 and self.done < self.total:
            left = (now - self.began) / self.asked * (self.total - self.done)
            say(f"  {self.done}/{self.total} rows ({duration(left)} left)")
            self.said = now


def _quoted_answers(player: "LocalModel", requests: Sequence[Request], lead_in: str) -> list[Turn | Failure]:
    """The reply is begun with the lead-in and an open quote. A small model then gives a phrase, and not an essay."""
    from collabtrain import Continuation, ModelSampler
    from collabtrain.models.adapters import DEFAULT

    encoder = player.encoder
    opening = encoder.encode_message(f'{lead_in} "'.lstrip())

    def is_closed(ids: list[int]) -> bool:
        return ids[-1] in encoder.stop_ids or bool(_CLOSING.search(encoder.decode(ids)))

    def fits(reply: Continuation) -> bool:
        return len(reply.prompt) + reply.budget <= player.context

    def turn(reply: Continuation) -> Turn:
        phrase = _CLOSING.split(encoder.decode(reply.ids, markers=False))[0]
        return Turn(f"{lead_in} {phrase}", cut=not is_closed(reply.ids))

    prompts = [encoder.prompt(request.chat) + opening for request in requests]
    replies = [Continuation(prompt, ANSWER_TOKENS, 0.0, 0, is_closed) for prompt in prompts]
    adapter = None if player.adapter == DEFAULT else player.adapter
    ModelSampler(player.model, adapter=adapter, cpu_bf16=True).sample(list(filter(fits, replies)))
    return [turn(reply) if fits(reply) else CONTEXT_FULL for reply in replies]


def _reply_of(turn: Turn | Failure) -> Reply:
    if isinstance(turn, Turn):
        return Reply(turn.text, "cut off" if turn.cut else "")
    if turn.ending == "content filter":
        return Reply("", "refused")
    return LOST if turn.lost else Reply("", "too long for the teacher")


def _read(kept: sqlite3.Connection, prompts: Sequence[str]) -> dict[str, Reply]:
    query = f"SELECT prompt, reply FROM replies WHERE prompt IN ({','.join('?' * len(prompts))})"
    return {prompt: Reply(*json.loads(reply)) for prompt, reply in kept.execute(query, prompts)}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]
