"""A player backed by a model in this process."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple, cast

from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.logprobs import kl_from_base
from collabtrain.engine.sampler import Continuation, Sampler
from collabtrain.episode import Call, Tokens, ToolCall, Turn
from collabtrain.games.game import Game, message_tokens_of
from collabtrain.games.tasks import derive_seed
from collabtrain.models.adapters import DEFAULT, active_adapter
from collabtrain.models.chat import ChatEncoder
from collabtrain.models.identity import describe_model
from collabtrain.players import CONTEXT_FULL, BySeat, Failure, Player, Request, Sampling
from collabtrain.players.limits import most_tokens, until_stop
from collabtrain.players.trained_levels import has_limits_for, wordings_learnt
from collabtrain.records import PlayerDescription, TrainedWith

REMEMBERED_TOKENS = 2_000_000  # of prompts whose greedy answers are kept


class _Job(NamedTuple):
    """All that a reply depends on."""

    prompt: tuple[int, ...]
    thinking_budget: int
    message_budget: int
    seed: int
    tools: str
    stop: tuple[str, ...]


class LocalModel(Player):
    """It caches what it computes, so make a new one whenever the weights change."""

    trained: TrainedWith | None = None  # the record of its weights, if they were loaded from files
    limit_is_recorded = False  # whether `sampling.max_new_tokens` comes from that record
    adapter = DEFAULT

    def __init__(
        self,
        model: PreTrainedModel | PeftModel,
        tokenizer: PreTrainedTokenizerBase,
        sampling: Sampling | None = None,
        name: str | None = None,
        sampler: Sampler | None = None,
    ) -> None:
        self.model = model
        self.name = name or model.config.name_or_path
        self.sampling = sampling or Sampling()
        self.encoder = ChatEncoder(tokenizer, model.generation_config.eos_token_id)
        self.sampler = sampler or ModelSampler(model)
        self.context = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1 << 20
        self._answered: dict[_Job, Turn] = {}  # greedy replies repeat, so they are sampled once
        self._answered_tokens = 0

    @property
    def cache_tokens(self) -> int | None:
        return self.sampler.cache_room if isinstance(self.sampler, ModelSampler) else None

    @property
    def concurrent(self) -> bool:
        return getattr(self.sampler, "on_vllm", False)

    def describe(self) -> PlayerDescription:
        trained = self.trained or {}
        description = {
            "name": self.name,
            **describe_model(self.model, self.adapter, self.encoder.tokenizer.chat_template),
            "sampling": asdict(self.sampling),
            "warm_start": trained.get("warm_start"),  # to be said wherever this player's gap is shown
        }
        if isinstance(self.sampler, ModelSampler) and self.sampler.runner.cpu_bf16:
            description["dtype"] += " with bf16 products"
        if self.concurrent:
            description["device"] += " through vLLM"
        if gap_origin := trained.get("gap_origin"):
            description["gap_origin"] = gap_origin
        if self.encoder.template_date:
            description["template_date"] = self.encoder.template_date
        return cast(PlayerDescription, description)

    def describe_in(self, game: Game) -> PlayerDescription:
        description = self.describe()
        description["sampling"]["max_new_tokens"] = self._sampling_in(game).max_new_tokens
        return description

    def _sampling_in(self, game: Game, is_turn: bool = True) -> Sampling:
        """A recorded limit holds only for the turns that were trained under it."""
        if self.limit_is_recorded and not (is_turn and has_limits_for(self.trained or {}, game)):
            return replace(self.sampling, max_new_tokens=None)
        return self.sampling

    def limit_in(self, game: Game) -> int:
        """The most tokens of a message in training."""
        return self.sampling.max_new_tokens or message_tokens_of(game)

    def learnt(self, game: Game) -> set[str]:
        if self.trained is not None:
            return wordings_learnt(self.trained, game)
        # An adapter that was built in this process is a trainer's policy, which plays as it is trained.
        return {game.wording_name or "terse"} if isinstance(self.model, PeftModel) else set()

    def drift(self, turns: Sequence[Turn]) -> list[float]:
        sampled = [turn.tokens for turn in turns if turn.tokens]
        with active_adapter(self.model, self.adapter):
            parts = [kl_from_base(self.model, sampled[start : start + 8]) for start in range(0, len(sampled), 8)]
        return [kl for part in parts for kl in part]

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        jobs = list(map(self._job, requests))
        if self._answered_tokens > REMEMBERED_TOKENS:
            self._answered, self._answered_tokens = {}, 0  # a new one, since another thread may be reading the old
        answered = {} if self.sampling.temperature else self._answered
        new = [job for job in dict.fromkeys(jobs) if job not in answered and self._fits(job)]
        answered.update(zip(new, self._turns(new), strict=True))
        self._answered_tokens += sum(len(job.prompt) for job in new)
        return [answered.get(job, CONTEXT_FULL) for job in jobs]

    def _job(self, request: Request) -> _Job:
        sampling = self._sampling_in(request.game, request.is_turn)
        thinking = sampling.thinking_budget(request)
        call = request.call or Call("", [])
        prompt = self.encoder.prompt(request.chat, bool(thinking), request.previous, call.tools)
        seed = request.seed if sampling.temperature else 0
        most = min(most_tokens(self, sampling, request), self._room(prompt, thinking))
        return _Job(tuple(prompt), thinking, max(most, sampling.message_budget(request)), seed, call.tools, call.stop)

    def _fits(self, job: _Job) -> bool:
        return job.message_budget <= self._room(job.prompt, job.thinking_budget)

    def _room(self, prompt: Sequence[int], thinking_budget: int) -> int:
        """What the context leaves for a message."""
        room = self.context - len(prompt)
        if thinking_budget:
            room -= thinking_budget + len(self.encoder.encode(self.encoder.markup.closing))
        return room

    def _turns(self, jobs: Sequence[_Job]) -> list[Turn]:
        thoughts = self._think(jobs)
        stops = tuple(sorted(self.encoder.stop_ids))
        messages = []
        unfinished = []
        for job, thought in zip(jobs, thoughts, strict=True):
            prompt = thought.prompt + thought.completion
            temperature = self.sampling.temperature
            finished = functools.partial(self._has_stopped, job.stop) if job.stop else self._message_ended
            messages.append(Continuation(prompt, job.message_budget, temperature, job.seed, finished, stops))
            if not self._message_ended(thought.completion):
                unfinished.append(messages[-1])
        self.sampler.sample(unfinished)
        return list(map(self._turn, jobs, thoughts, messages))

    def _think(self, jobs: Sequence[_Job]) -> list[Tokens]:
        """The tokens of each job, up to where its message begins."""
        stops = tuple(sorted(self.encoder.stop_ids))
        closer = self.encoder.encode(self.encoder.markup.end)
        if len(closer) == 1:
            stops = (*stops, *closer)
        thoughts = {}
        for job in jobs:
            if job.thinking_budget:
                seed = derive_seed(job.seed, "thinking")
                thoughts[job] = Continuation(
                    list(job.prompt), job.thinking_budget, self.sampling.temperature, seed, self._thought_ended, stops
                )
        if any(self.sampling.thinking_tokens):
            self.sampler.sample(list(thoughts.values()))
        return [self._after_thinking(list(job.prompt), thoughts.get(job)) for job in jobs]

    def _message_ended(self, ids: list[int]) -> bool:
        return bool(ids) and ids[-1] in self.encoder.stop_ids

    def _has_stopped(self, stop: Sequence[str], ids: list[int]) -> bool:
        return self._message_ended(ids) or until_stop(self.encoder.decode(ids), stop)[1]

    def _thought_ended(self, ids: list[int]) -> bool:
        end = self.encoder.markup.end
        return self._message_ended(ids) or end in self.encoder.decode(ids[-len(end) :])

    def _after_thinking(self, prompt: list[int], thought: Continuation | None) -> Tokens:
        if thought is None:
            return Tokens(prompt, [], [], [])
        markup = self.encoder.markup
        closing = markup.to_message if self._thought_ended(thought.ids) else markup.closing
        forced = [] if self._message_ended(thought.ids) else self.encoder.encode(closing)
        sampled = [True] * len(thought.ids) + [False] * len(forced)
        return Tokens(prompt, thought.ids + forced, thought.logprobs + [0.0] * len(forced), sampled)

    def _turn(self, job: _Job, thought: Tokens, message: Continuation) -> Turn:
        tokens = replace(
            thought,
            completion=thought.completion + message.ids,
            logprobs=thought.logprobs + message.logprobs,
            sampled=thought.sampled + [True] * len(message.ids),
        )
        ended = self._message_ended(tokens.completion)
        # Markers are kept at first, because some tokenizers count the thinking tags among them.
        reply, stopped = until_stop(self.encoder.decode(message.ids[:-1] if ended else message.ids), job.stop)
        calls: tuple[ToolCall, ...] = ()
        if job.tools:
            unasked, text, calls = self.encoder.split_tool_calls(reply, job.tools)
        else:
            unasked, text = self.encoder.split_reply(reply)
        written = [token for token, sampled in zip(thought.completion, thought.sampled, strict=True) if sampled]
        thinking = self.encoder.decode(written, markers=False).replace(self.encoder.markup.end, "") + unasked
        cut = not (ended or stopped)
        return Turn(text, thinking.strip(), cut, len(tokens.prompt), sum(tokens.sampled), tokens, tool_calls=calls)


def seat_model(
    model: PreTrainedModel | PeftModel,
    tokenizer: PreTrainedTokenizerBase,
    name: str,
    adapters: Sequence[str],
    sampling: Sequence[Sampling],
    new_sampler: Callable[[str | None], Sampler] | None = None,
    trained: TrainedWith | None = None,
    limit_is_recorded: bool = False,
) -> Player:
    """One model with an adapter and sampling settings for each seat. Seats with the same adapter share a cache."""
    new_sampler = new_sampler or (lambda adapter: ModelSampler(model, adapter=adapter))
    only_default = set(adapters) == {DEFAULT}
    samplers = {adapter: new_sampler(None if only_default else adapter) for adapter in dict.fromkeys(adapters)}
    seats = list(zip(adapters, sampling, strict=True))
    players = {}
    for adapter, settings in dict.fromkeys(seats):
        player = LocalModel(model, tokenizer, settings, name, samplers[adapter])
        player.adapter = adapter
        player.trained = trained
        player.limit_is_recorded = limit_is_recorded
        players[adapter, settings] = player
    return players[seats[0]] if len(players) == 1 else BySeat([players[seat] for seat in seats])
