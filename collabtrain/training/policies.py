"""The model in training, as players: now, and as it was earlier."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from peft import PeftModel
from transformers import PreTrainedTokenizerBase, TrainerState

from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.sampler import Sampler
from collabtrain.engine.server import ServerSampler
from collabtrain.engine.vllm import VllmSampler
from collabtrain.games.tasks import derive_seed
from collabtrain.players import Player, Sampling
from collabtrain.players.local import LocalModel, seat_model
from collabtrain.rl.checks import CheckedSampler
from collabtrain.rl.partners import FROZEN, SELF, SNAPSHOTS, START, Untrained
from collabtrain.rl.readers import model_behind, scorer_of
from collabtrain.rl.step import Policy
from collabtrain.rl.twin import Twin
from collabtrain.training.config import CollabConfig
from collabtrain.training.roles import Roles


class Policies:
    """`engine` draws the policy's tokens in rollouts, in place of the model itself."""

    def __init__(
        self,
        model: PeftModel,
        tokenizer: PreTrainedTokenizerBase,
        roles: Roles,
        args: CollabConfig,
        engine: Sampler | None,
        limits: Sequence[int],
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.roles = roles
        self.args = args
        self.engine = engine
        self.limits = limits  # by seat, if they come from the data

    def sampling(self, temperature: float | None = None) -> list[Sampling]:
        """By seat. A `temperature` replaces that of training."""
        sampling = self.args.sampling
        if temperature is not None:
            sampling = replace(sampling, temperature=temperature)
        limits = self.args.seat_max_tokens or self.limits
        return [replace(sampling, max_new_tokens=limit) for limit in limits] or [sampling] * len(self.roles.names)

    def twin(self, adapters: Sequence[str]) -> Twin:
        """Seat 0's, which plays solo. It never thinks, since it is asked for its key's probability."""
        sampling = Sampling(1.0, self.sampling()[0].max_new_tokens)
        return Twin(LocalModel(self.model, self.tokenizer, sampling, "twin", self._sampler(adapters[0])))

    def player(self, adapters: Sequence[str], name: str, temperature: float | None = None) -> Player:
        return seat_model(self.model, self.tokenizer, name, adapters, self.sampling(temperature), self._sampler)

    def for_rollout(self, partners: Sequence[str], state: TrainerState, seed: int, with_twin: bool) -> Policy:
        player = self.player(self.roles.adapters, "policy")
        scorer = scorer_of(model_behind(player).model)
        assert scorer
        seated = self._seated(player, partners, state.global_step, seed)
        twin = self.twin(self.roles.copies(START)) if with_twin else None
        return Policy(player, scorer, seated, self._end_play, {"trainer_state": state}, twin)

    def _sampler(self, adapter: str | None) -> Sampler:
        args = self.args
        return ModelSampler(self.model, args.share_prefixes, args.cache_tokens, adapter, args.cpu_bf16)

    def _seated(self, policy: Player, partners: Sequence[str], step: int, seed: int) -> dict[str, Player]:
        """The policy and those of its earlier selves that are among `partners`, by their names in the pool."""
        if self.engine is not None:
            policy = self._on_engine(self.engine, policy.name)
        players = {SELF: policy, FROZEN: Untrained(policy)}
        if START in partners:
            players[START] = Untrained(self.player(self.roles.copies(START), START))
        if SNAPSHOTS in partners:
            # One a rollout, so that only one is in memory.
            steps = range(0, max(1, step), self.args.snapshot_steps)
            name = f"step-{steps[derive_seed(seed, SNAPSHOTS) % len(steps)]}"
            if step:
                self.roles.load(Path(self.args.output_dir, SNAPSHOTS, name), SNAPSHOTS)
            players[SNAPSHOTS] = Untrained(self.player(self.roles.copies(SNAPSHOTS), name))
        return players

    def _end_play(self) -> None:
        if isinstance(self.engine, VllmSampler):
            self.engine.end_play()

    def _on_engine(self, engine: Sampler, name: str) -> Player:
        if hasattr(engine, "sync"):
            engine.sync(self.model)
        context = self.args.vllm_max_model_length
        if not isinstance(engine, VllmSampler | ServerSampler):
            engine = CheckedSampler(engine, self.model.get_input_embeddings().weight.shape[0])
            context = None
        adapters = self.roles.adapters
        return seat_model(self.model, self.tokenizer, name, adapters, self.sampling(), lambda _: engine, context)
