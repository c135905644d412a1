"""Teaching the twin: SFT on the keys of solo play, in rounds, until its loss on validation tasks stops falling."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from accelerate.utils import reduce

from collabtrain import processes
from collabtrain.games.environment import Task
from collabtrain.games.game import Game
from collabtrain.games.tasks import at_most, derive_seed, draw_tasks
from collabtrain.records.files import discard_folder, read_json, write_json
from collabtrain.rl.audience import private_texts, solo_chat
from collabtrain.rl.quoting import Quoting
from collabtrain.rl.rows import sample_rows
from collabtrain.rl.twin import Twin
from collabtrain.rl.types import GroupSpec, Play, Row, ScoredTurns, Start
from collabtrain.rollout import begin
from collabtrain.terminal import say
from collabtrain.training.checkpoints import WEIGHTS, keep_if_whole
from collabtrain.training.config import CollabConfig
from collabtrain.training.muon import Muon
from collabtrain.training.roles import Roles
from collabtrain.training.twin_check import Keyed, warn_of_unused_views

FOLDER = "twin"
LOSSES = "losses.json"  # on validation, at the start and after each round
FIRST_ROUND = 12  # steps
GROWTH = 1.25  # from round to round, so that a slow learner is given longer
EPOCHS = 2  # over a fixed stock; a twin that knows the keys by heart cannot tell one message from another
PATIENCE = 2  # rounds in a row without progress
PROGRESS = 0.03  # the share by which the loss must fall
DIVERGED = 1e9  # in place of a loss that JSON cannot hold
SOLVED = 0.05  # nats a key; a twin below this has nothing to learn


@dataclass
class TwinSft:
    games: Sequence[Game]
    args: CollabConfig
    roles: Roles
    twin: Callable[[], Twin]  # the policy as it is now
    backward: Callable[[Sequence[Row]], None]
    save: Callable[[Path], None]

    def run(self) -> bool:
        """Leaves the model with its best round's weights, and says whether those are new. All processes call this."""
        twin = self.twin()
        held_out = [self._held_out(game, twin) for game in self.games]
        losses = processes.on_first(self._stored_losses)
        if not losses:
            losses = [self._loss(held_out)]
            self._keep(losses)
        self.roles.load(self._round(len(losses) - 1))

        while (steps := self._steps_of(len(losses))) and not _is_done(losses):
            first = sum(self._steps_of(number) for number in range(1, len(losses)))
            self._train(first, steps, self.args.warm_start_learning_rate / 2 ** _stalls(losses).count(True))
            losses.append(self._loss(held_out))
            self._keep(losses)
            say(f"Teaching the twin, step {first + steps}: validation loss {losses[-2]:.2f} -> {losses[-1]:.2f}")
        self.roles.load(self._round(_best(losses)))
        for game, keyed in zip(self.games, held_out, strict=True):
            warn_of_unused_views(game, keyed, self.twin())
        return _best(losses) > 0

    def _steps_of(self, number: int) -> int:
        """In that round, counted from 1."""
        before, after = (round(FIRST_ROUND * (GROWTH**rounds - 1) / (GROWTH - 1)) for rounds in (number - 1, number))
        return min(after, self._most_steps) - min(before, self._most_steps)

    @functools.cached_property
    def _most_steps(self) -> int:
        rows = self.args.twin_steps * self.args.warm_start_batch_size
        stock = sum(at_most(game.env, "train", rows) for game in self.games)
        return min(self.args.twin_steps, math.ceil(EPOCHS * stock / self.args.warm_start_batch_size))

    def _train(self, first: int, steps: int, rate: float) -> None:
        """A round has an optimiser of its own, so that its weights are all that a resumed run needs."""
        weights = [weight for weight in self.roles.model.parameters() if weight.requires_grad]
        if self.args.warm_start_optim == "muon":
            optimiser: torch.optim.Optimizer = Muon(weights, rate)
        else:
            optimiser = torch.optim.AdamW(weights, rate, betas=(0.9, 0.98), weight_decay=0.0)
        # The rate falls towards the round's end, so that what is validated is not the last batches' noise.
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1.0, 3 * (1 - step / steps)))
        self.roles.model.train()
        if self.args.activation_checkpointing:
            self.roles.model.activation_checkpointing_enable()
        for rows in self._batches(first, steps):
            self.backward(rows)
            _average_gradients(weights)
            if torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
                optimiser.step()
            optimiser.zero_grad()
            schedule.step()

    def _batches(self, first: int, steps: int) -> list[list[Row]]:
        """This process's share of each."""
        size = math.ceil(self.args.warm_start_batch_size / len(self.games))
        twin = self.twin()
        batches: list[list[Row]] = [[] for _ in range(steps)]
        for game in self.games:
            tasks = itertools.islice(self._training_tasks(game), first * size, None)
            for rows in batches:
                for key in _keys(game, processes.own_share(list(itertools.islice(tasks, size))), twin):
                    rows += sample_rows(key, [1.0])
        return batches

    def _training_tasks(self, game: Game) -> Iterator[Task]:
        """A fixed stock is gone through before any task comes again."""
        size = self.args.warm_start_batch_size
        for number in itertools.count():
            seed = derive_seed(self.args.seed, "twin", number)
            listed = game.env.listed_tasks("train", seed, self.args.twin_steps * size)
            yield from listed or draw_tasks(game.env, "train", seed, size)

    def _held_out(self, game: Game, twin: Twin) -> Keyed:
        """This process's share of the validation tasks."""
        count = at_most(game.env, "validation", self.args.validation_episodes)
        starts = begin(game, processes.own_share(draw_tasks(game.env, "validation", self.args.eval_seed, count)))
        return [(start, key) for start, key in zip(starts, twin.keys(game, starts), strict=True) if key]

    def _loss(self, held_out: Sequence[Keyed]) -> float:
        """In nats a key. With no key, there is nothing to lose."""
        pairs = []
        for game, keyed in zip(self.games, held_out, strict=True):
            pairs += [(solo_chat(game, start, private_texts(game, start)), key) for start, key in keyed]
        shares = processes.from_all(self.twin().logprobs(pairs))
        loss = -fmean([logprob for share in shares for logprob in share if logprob is not None] or [0.0])
        return loss if math.isfinite(loss) else DIVERGED

    def _round(self, number: int) -> Path:
        return Path(self.args.output_dir, FOLDER, f"round-{number}")

    def _keep(self, losses: Sequence[float]) -> None:
        self.save(self._round(len(losses) - 1))
        processes.on_first(self._record, losses)

    def _record(self, losses: Sequence[float]) -> None:
        write_json(Path(self.args.output_dir, FOLDER, LOSSES), {"losses": list(losses)})
        for number in range(len(losses) - 1):
            if number != _best(losses) and self._round(number).exists():
                discard_folder(self._round(number))

    def _stored_losses(self) -> list[float]:
        folder = Path(self.args.output_dir, FOLDER)
        if not (folder / LOSSES).exists() or not keep_if_whole(folder, [f"round-*/{WEIGHTS}"]):
            return []
        losses = read_json(folder / LOSSES)["losses"]
        return losses if self._round(len(losses) - 1).exists() and self._round(_best(losses)).exists() else []


def _average_gradients(weights: Sequence[torch.Tensor]) -> None:
    """Over the processes. The model is not yet wrapped for that."""
    if processes.process_count() > 1:
        for weight in weights:
            weight.grad = reduce(torch.zeros_like(weight) if weight.grad is None else weight.grad, "mean")


def _keys(game: Game, tasks: Sequence[Task], twin: Twin) -> list[ScoredTurns]:
    """Solo play of the keys, as far as there are any."""
    solo = game.alone()
    specs = [GroupSpec(Start(episode), [twin.model], 0, twin=twin) for episode in begin(solo, tasks)]
    play = Play()
    Quoting(0.0).play_to_messages(solo, specs, 1, play)
    return play.supervised


def _best(losses: Sequence[float]) -> int:
    return losses.index(min(losses))


def _stalls(losses: Sequence[float]) -> list[bool]:
    """For each round, whether it made no progress."""
    return [losses[number] > (1 - PROGRESS) * min(losses[:number]) for number in range(1, len(losses))]


def _is_done(losses: Sequence[float]) -> bool:
    return losses[-1] < SOLVED or _stalls(losses)[-PATIENCE:] == [True] * PATIENCE
