"""Stopping a trainer in good order: when its numbers stop being finite, and when a scheduler asks."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import torch
from peft import PeftModel
from transformers import Trainer, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from collabtrain import processes
from collabtrain.errors import Diverged, UsageError
from collabtrain.models.adapters import active_adapter

LAST_GOOD = "last_good"
LARGE_WEIGHT = 10.0  # far above any that training gives an adapter
ECHO_SECONDS = 5.0  # a launcher of several processes passes on a SIGTERM that they have already had
RESUME_HINT = "The last checkpoint is whole: repeat the command with --resume_from_checkpoint auto."


class FiniteGuard(TrainerCallback):
    """Ends training at the first loss, gradient, weight or activation that is not finite, with the last good weights.

    `save` writes the policy to a folder, and `rate_flag` is the learning rate to blame.
    """

    def __init__(self, model: PeftModel, save: Callable[[Path], None], stage: str, rate_flag: str) -> None:
        self.model = model
        self.save = save
        self.stage = stage
        self.rate_flag = rate_flag
        self._good: list[tuple[torch.Tensor, torch.Tensor]] = []

    @contextmanager
    def watching(self, trainer: Trainer) -> Iterator[None]:
        """Around training, for what fails before it can be checked."""
        try:
            yield
        except Diverged as error:
            what, rate_flag = error.args
            self._stop(what, rate_flag, trainer.args, trainer.state)
        except RuntimeError as error:
            if "without overflow" not in str(error):  # an optimiser's step size, past the range of float32
                raise
            self._stop("weight", self.rate_flag, trainer.args, trainer.state)

    def on_step_begin(self, args: TrainingArguments, state: TrainerState, *unused: Any, **others: Any) -> None:
        self._good = [(weight, weight.detach().clone()) for weight in self.model.parameters() if weight.requires_grad]

    def check_loss(self, loss: torch.Tensor, args: TrainingArguments, state: TrainerState) -> None:
        self._check("loss", [loss], args, state)

    def on_pre_optimizer_step(self, args: TrainingArguments, state: TrainerState, *unused: Any, **others: Any) -> None:
        if not args.fp16:  # whose loss scaling overflows on purpose, and then skips the step
            self._check("gradient", [weight.grad for weight, _ in self._good if weight.grad is not None], args, state)

    def on_optimizer_step(self, args: TrainingArguments, state: TrainerState, *unused: Any, **others: Any) -> None:
        self._check("weight", [weight for weight, _ in self._good], args, state)
        # Weights can be finite and yet so large that the model's arithmetic overflows.
        large = torch.nn.utils.get_total_norm([weight for weight, _ in self._good], math.inf) > LARGE_WEIGHT
        self._check("activation", self._activations() if large else [], args, state)

    @torch.no_grad()
    def _activations(self) -> list[torch.Tensor]:
        """As squares, since a norm layer would turn an overflow of those into zeros."""
        ids = torch.arange(8, device=self.model.device)[None]
        squares = []
        for adapter in self.model.peft_config:
            with active_adapter(self.model, adapter):
                output = self.model(input_ids=ids, output_hidden_states=True, use_cache=False)
            squares += [values.float().square().sum() for values in (output.logits, *output.hidden_states)]
        return squares

    def _check(self, what: str, values: Iterable[torch.Tensor], args: TrainingArguments, state: TrainerState) -> None:
        flags = [value.sum(dtype=torch.float32).isfinite() for value in values]
        if all(processes.from_all(not flags or bool(torch.stack(flags).all()))):
            return
        self._stop(what, self.rate_flag, args, state)

    def _stop(self, what: str, rate_flag: str, args: TrainingArguments, state: TrainerState) -> NoReturn:
        with torch.no_grad():
            for weight, good in self._good:
                weight.copy_(good)
        self.model.zero_grad()
        folder = Path(args.output_dir, LAST_GOOD)
        self.save(folder)
        raise UsageError(
            f"Step {state.global_step + 1} of {self.stage} gave a non-finite {what}, so training stopped. The weights "
            f"before that step are in {folder}. "
            f"Start again with a lower {rate_flag} and another --output_dir."
        )


class SaveOnSigterm(TrainerCallback):
    """In training, SIGTERM waits for the next step that can be saved, saves it, and exits. A second exits now."""

    def __init__(self, every: int = 1) -> None:
        self.every = every
        self._asked = False
        self._stopping = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        self._asked = self._stopping = False
        with _on_sigterm(self._ask):
            yield
        if any(processes.from_all(self._asked)):  # it came after the last step
            _exit()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **unused: Any) -> None:
        if state.global_step % self.every == 0 and any(processes.from_all(self._asked)):
            self._stopping = control.should_save = True

    def on_save(self, *unused: Any, **others: Any) -> None:
        if self._stopping:
            _exit()

    def _ask(self) -> None:
        self._asked = True


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """For work that is stored as it goes."""
    with _on_sigterm(_exit):
        yield


@contextmanager
def _on_sigterm(action: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # only that one gets signals
        yield
        return
    first_at: list[float] = []

    def handle(number: int, frame: object) -> None:
        if not first_at:
            first_at.append(time.monotonic())
            action()
        elif processes.process_count() == 1 or time.monotonic() > first_at[0] + ECHO_SECONDS:
            print(f"Stopped at once by a second SIGTERM. {RESUME_HINT}", file=sys.stderr, flush=True)
            os._exit(128 + signal.SIGTERM)  # whatever hangs may also catch an exception

    before = signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _exit() -> NoReturn:
    print(f"Stopped by SIGTERM. {RESUME_HINT}", file=sys.stderr)
    raise SystemExit(128 + signal.SIGTERM)
