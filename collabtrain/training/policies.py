"""The model in training, as players: now, and as it was earlier."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from peft import PeftModel
from transformers import PreTrainedTokenizerBase, TrainerState

from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.sampler import Sampler
from collabtrain.engine.vllm import Vllm, VllmSampler
from collabtrain.games.tasks import derive_seed
from collabtrain.models.adapters import DEFAULT
from collabtrain.players import BySeat, Player, Sampling
from collabtrain.players.local import LocalModel, seat_model
from collabtrain.rl.checks import CheckedSampler
from collabtrain.rl.partners import FROZEN, SELF, SNAPSHOTS, START, Pool, Untrained
from collabtrain.rl.readers import model_behind, scorer_of
from collabtrain.rl.step import Policy
from collabtrain.rl.twin import Twin
from collabtrain.training.config import CollabConfig
from collabtrain.training.engines import shares_server
from collabtrain.training.roles import Roles


class Policies:
    """They sample and score on `vllm`, if there is one. A user's `sampler` draws the policy's tokens in rollouts."""

    def __init__(
        self,
        model: PeftModel,
        tokenizer: PreTrainedTokenizerBase,
        roles: Roles,
        args: CollabConfig,
        vllm: Vllm | None,
        sampler: Sampler | None,
        limits: Sequence[int],
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.roles = roles
        self.args = args
        self.vllm = vllm
        self.sampler = sampler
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
        return Policy(player, scorer, seated, {"trainer_state": state}, twin)

    def serve_guests(self, pool: Pool) -> None:
        """Moves the partners and fixed seats that have the policy's base model to its vLLM."""
        guests = [*(guest.player for guest in pool.guests.values()), *pool.fixed.values()]
        seats = [seat for guest in guests for seat in (guest.players if isinstance(guest, BySeat) else [guest])]
        for number, seat in enumerate(dict.fromkeys(seats)):
            if self.vllm and isinstance(seat, LocalModel) and shares_server(seat.model, self.model):
                adapter = seat.adapter if isinstance(seat.model, PeftModel) else None
                seat.sampler = VllmSampler(self.vllm, f"guest_{number}", seat.model, adapter=adapter)

    def _sampler(self, adapter: str | None) -> Sampler:
        options = {name: getattr(self.args, name) for name in ("share_prefixes", "cache_tokens", "cpu_bf16")}
        if self.vllm:
            return VllmSampler(self.vllm, adapter or DEFAULT, self.model, adapter=adapter, **options)
        return ModelSampler(self.model, adapter=adapter, **options)

    def _seated(self, policy: Player, partners: Sequence[str], step: int, seed: int) -> dict[str, Player]:
        """The policy and those of its earlier selves that are among `partners`, by their names in the pool."""
        if self.sampler is not None:
            policy = self._on_sampler(self.sampler, policy.name)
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

    def _on_sampler(self, sampler: Sampler, name: str) -> Player:
        if hasattr(sampler, "sync"):
            sampler.sync(self.model)
        checked = CheckedSampler(sampler, self.model.get_input_embeddings().weight.shape[0])
        return seat_model(self.model, self.tokenizer, name, self.roles.adapters, self.sampling(), lambda _: checked)
