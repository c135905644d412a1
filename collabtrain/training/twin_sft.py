"""Teaching the twin: SFT on the keys of solo play, in rounds, until its loss on validation tasks stops falling."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from accelerate.utils import reduce

from collabtrain import processes
from collabtrain.engine.scorer import PromptAndReply
from collabtrain.episode import Episode
from collabtrain.games.environment import Task
from collabtrain.games.game import Game
from collabtrain.games.tasks import at_most, derive_seed, draw_tasks
from collabtrain.records.files import discard_folder, read_json, write_json
from collabtrain.rl.quoting import Quoting
from collabtrain.rl.readers import scorer_of
from collabtrain.rl.rows import by_message, to_rows
from collabtrain.rl.twin import Twin
from collabtrain.rl.types import GroupSpec, Play, Row, Start
from collabtrain.rollout import begin
from collabtrain.terminal import say
from collabtrain.training.checkpoints import WEIGHTS, keep_if_whole
from collabtrain.training.config import CollabConfig
from collabtrain.training.muon import Muon
from collabtrain.training.roles import Roles
from collabtrain.training.twin_check import warn_of_unused_views

FOLDER = "twin"
ROUNDS = "rounds.json"
ROWS = 4  # the most conversations of one task, since those of a long episode are much alike
FIRST_ROUND = 12  # steps
GROWTH = 1.25  # from round to round, so that a slow learner is given longer
PROGRESS = 0.03  # the share by which the loss must fall
PATIENCE = 120_000  # tokens without progress. A rule is often found after a long plateau, which short rows can afford.
BY_HEART = 0.5  # a training loss below this share of the best validation loss means that no plateau is left to cross
DIVERGED = 1e9  # in place of a loss that JSON cannot hold
SOLVED = 0.1  # below this loss, the twin gives all of a typical task's keys a probability of 0.9


class Round(NamedTuple):
    """The first has no steps. Losses are in nats a task."""

    validation_loss: float
    training_loss: float = DIVERGED
    tokens: int = 0


@dataclass
class TwinSft:
    games: Sequence[Game]
    args: CollabConfig
    roles: Roles
    twin: Callable[[], Twin]  # the policy as it is now
    backward: Callable[[Sequence[Row]], float]  # gives the sum of their losses
    save: Callable[[Path], None]

    def run(self) -> bool:
        """Leaves the model with its best round's weights, and says whether those are new. All processes call this."""
        twin = self.twin()
        tasks = [self._held_out(game) for game in self.games]
        solved = [_solved(game, own, twin) for game, own in zip(self.games, tasks, strict=True)]
        held_out = [_rows(episode) for episodes in solved for episode in episodes]
        rounds = processes.on_first(self._stored_rounds)
        if not rounds:
            rounds = [Round(self._loss(held_out))]
            self._keep(rounds)
        self.roles.load(self._folder(len(rounds) - 1))

        while (steps := self._steps_of(len(rounds))) and not _is_done(rounds):
            training_loss, tokens = self._train(steps)
            rounds.append(Round(self._loss(held_out), training_loss, tokens))
            self._keep(rounds)
            before, after = (each.validation_loss for each in rounds[-2:])
            say(f"Teaching the twin, step {steps.stop}: validation loss {before:.2f} -> {after:.2f}")
        self.roles.load(self._folder(_best(rounds)))
        for game, own, episodes in zip(self.games, tasks, solved, strict=True):
            starts = begin(game, own)
            keyed = [(start, key) for start, key in zip(starts, twin.keys(game, starts), strict=True) if key]
            warn_of_unused_views(game, keyed, episodes, self.twin())
        return _best(rounds) > 0

    def _steps_of(self, number: int) -> range:
        """Of that round, counted from 1."""
        before, after = (round(FIRST_ROUND * (GROWTH**rounds - 1) / (GROWTH - 1)) for rounds in (number - 1, number))
        return range(before, min(after, self.args.twin_steps))

    def _train(self, steps: range) -> tuple[float, int]:
        """Gives the mean loss and the tokens. With a new optimiser for each round, a resumed run needs only weights."""
        rate = self.args.warm_start_learning_rate
        weights = [weight for weight in self.roles.model.parameters() if weight.requires_grad]
        if self.args.warm_start_optim == "muon":
            optimiser: torch.optim.Optimizer = Muon(weights, rate)
        else:
            optimiser = torch.optim.AdamW(weights, rate, betas=(0.9, 0.98), weight_decay=0.0)
        # The rate falls towards the round's end, so that what is validated is not the last batches' noise.
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1.0, 3 * (1 - step / len(steps))))
        self.roles.model.train()
        if self.args.activation_checkpointing:
            self.roles.model.activation_checkpointing_enable()
        batches = self._batches(steps)
        loss = 0.0
        for batch in batches:
            loss += self.backward([row for rows in batch for row in rows])
            _average_gradients(weights)
            if torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
                optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        by_task = [rows for batch in batches for rows in batch]
        tokens = sum(len(row.ids) for rows in by_task for row in rows)
        return _mean(loss, len(by_task)), sum(processes.from_all(tokens))

    def _batches(self, steps: range) -> list[list[list[Row]]]:
        """This process's share of each, by task."""
        size = math.ceil(self.args.warm_start_batch_size / len(self.games))
        twin = self.twin()
        batches: list[list[list[Row]]] = [[] for _ in steps]
        for game in self.games:
            tasks = itertools.islice(self._training_tasks(game), steps.start * size, None)
            for batch in batches:
                batch += map(_rows, _solved(game, processes.own_share(list(itertools.islice(tasks, size))), twin))
        return batches

    def _training_tasks(self, game: Game) -> Iterator[Task]:
        """A fixed stock is gone through before any task comes again."""
        size = self.args.warm_start_batch_size
        for number in itertools.count():
            seed = derive_seed(self.args.seed, "twin", number)
            listed = game.env.listed_tasks("train", seed, self.args.twin_steps * size)
            yield from listed or draw_tasks(game.env, "train", seed, size)

    def _held_out(self, game: Game) -> Sequence[Task]:
        """This process's share of the validation tasks."""
        count = at_most(game.env, "validation", self.args.validation_episodes)
        return processes.own_share(draw_tasks(game.env, "validation", self.args.eval_seed, count))

    def _loss(self, by_task: Sequence[Sequence[Row]]) -> float:
        scorer = scorer_of(self.twin().model)
        assert scorer
        keys = [(key.ids, key.trained.index(True)) for rows in by_task for row in rows for key in by_message(row)]
        logprobs = scorer.token_id_logprobs([PromptAndReply(ids[:start], ids[start:]) for ids, start in keys])
        return _mean(-sum(logprobs), len(by_task))

    def _folder(self, number: int) -> Path:
        return Path(self.args.output_dir, FOLDER, f"round-{number}")

    def _keep(self, rounds: Sequence[Round]) -> None:
        self.save(self._folder(len(rounds) - 1))
        processes.on_first(self._record, rounds)

    def _record(self, rounds: Sequence[Round]) -> None:
        write_json(Path(self.args.output_dir, FOLDER, ROUNDS), {"rounds": [each._asdict() for each in rounds]})
        for number in range(len(rounds) - 1):
            if number != _best(rounds) and self._folder(number).exists():
                discard_folder(self._folder(number))

    def _stored_rounds(self) -> list[Round]:
        folder = Path(self.args.output_dir, FOLDER)
        if not (folder / ROUNDS).exists() or not keep_if_whole(folder, [f"round-*/{WEIGHTS}"]):
            return []
        rounds = [Round(**each) for each in read_json(folder / ROUNDS)["rounds"]]
        return rounds if self._folder(len(rounds) - 1).exists() and self._folder(_best(rounds)).exists() else []


def _average_gradients(weights: Sequence[torch.Tensor]) -> None:
    """Over the processes. The model is not yet wrapped for that."""
    if processes.process_count() > 1:
        for weight in weights:
            weight.grad = reduce(torch.zeros_like(weight) if weight.grad is None else weight.grad, "mean")


def _solved(game: Game, tasks: Sequence[Task], twin: Twin) -> list[Episode]:
    """Solo play of the keys, for each task that has any."""
    solo = game.alone()
    starts = enumerate(begin(solo, tasks))
    specs = [GroupSpec(Start(episode), [twin.model], seed, twin=twin) for seed, episode in starts]
    play = Play()
    Quoting(0.0).play_to_messages(solo, specs, 1, play)
    return list({key.episode.parent: key.episode for key in play.supervised}.values())  # as far as each has keys


def _rows(episode: Episode) -> list[Row]:
    rows = to_rows([(turn.tokens, 1.0) for turn in episode.turns if turn.tokens], source="key")
    return random.Random(episode.task_id).sample(rows, min(len(rows), ROWS))


def _mean(total: float, tasks: int) -> float:
    """Over the tasks of all processes. With no key, there is nothing to lose."""
    loss = sum(processes.from_all(total)) / max(1, sum(processes.from_all(tasks)))
    return loss if math.isfinite(loss) else DIVERGED


def _best(rounds: Sequence[Round]) -> int:
    return min(range(len(rounds)), key=lambda number: rounds[number].validation_loss)


def _since_progress(rounds: Sequence[Round]) -> Sequence[Round]:
    """The last rounds, as far as none of them made progress."""
    losses = [each.validation_loss for each in rounds]
    gains = [number for number in range(1, len(rounds)) if losses[number] <= (1 - PROGRESS) * min(losses[:number])]
    return rounds[max(gains, default=0) + 1 :]


def _is_done(rounds: Sequence[Round]) -> bool:
    if rounds[-1].validation_loss < SOLVED:
        return True
    stalled = _since_progress(rounds)
    knows_by_heart = rounds[-1].training_loss < BY_HEART * rounds[_best(rounds)].validation_loss
    return bool(stalled) and (knows_by_heart or sum(each.tokens for each in stalled) >= PATIENCE)
