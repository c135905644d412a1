"""Quote credit, for programs. No run can be forked, so quotes take a message's place in the last prompt."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from collabtrain.engine.scorer import PromptAndReply, Scorer
from collabtrain.episode import Call, Episode, Turn
from collabtrain.games.game import Game
from collabtrain.players import Request
from collabtrain.players.local import LocalModel
from collabtrain.rl.credit import DAMPING, group_advantages
from collabtrain.rl.explore import Episodes
from collabtrain.rl.quotes import one_line, sentences, words
from collabtrain.rl.quoting import News, best_of, dictated
from collabtrain.rl.readers import key_of, trained_model
from collabtrain.rl.twin_credit import CUT_COST, TOKEN_COST
from collabtrain.rl.types import Group, GroupSpec, Play, ScoredTurns, Source

LONGEST_WRAPPING = 40  # characters around the answer in the last reply. More is reasoning, which no key can replace.
FAULT_COST = 1.0  # nats by which a run with no answer falls below the worst that has one


class QuoteCredit:
    """Values are in nats where a group has a key, and scores where it has none."""

    def advantages(self, game: Game, groups: Sequence[Group]) -> list[list[float]]:
        return [group_advantages(group, DAMPING if group.key else 1e-4) for group in groups]


@dataclass(frozen=True)
class QuotedRuns(Episodes):
    """A sample is an agent's replies in one run, but for the last of the run, which is trained on the key.

    A quote is the same run with one message replaced, also where the last prompt holds it.
    """

    def sample(self, game: Game, specs: Sequence[GroupSpec], size: int, play: Play) -> list[Group]:
        by_task = itertools.groupby(super().sample(game, specs, size, play), lambda group: id(group.spec))
        groups = []
        for _, of_task in by_task:
            keyed = list(of_task)
            key = worded_key(game, keyed)
            if key is None:
                groups += keyed
                continue
            talking = [
                _with_quotes(game, group, key, play) for group in map(_before_the_answer, keyed) if _answered(group)
            ]
            if not talking:
                first = next(filter(_answered, keyed))
                _teach_key(first, _answered(first)[0].episode, key, size, play)
            groups += [replace(group, key=key) for group in talking]
        return groups

    def go_on(self, game: Game, groups: Sequence[Group], play: Play) -> list[GroupSpec]:
        for _, of_task in itertools.groupby([group for group in groups if group.key], lambda group: id(group.spec)):
            winners = []
            for group in of_task:
                best = best_of(_answered(group))
                size = len(group.sampled.samples)
                play.measures["quote_rate"].append(best.source == "quote")
                if best.source == "quote":
                    play.supervised.append(replace(best, reward=size))
                winners.append(best.episode)
            # The answer is taught from the prompt that tells most, which is the last agent's quote if that won.
            read = max(winners, key=lambda episode: any(turn.source == "quote" for turn in episode.turns))
            _teach_key(group, read, group.key, size, play)
        return []


class KeyValue:
    """The policy's log-probability of the key after a run's last prompt. Without a key, the outcome."""

    def values(self, game: Game, groups: Sequence[Group], scorer: Scorer) -> list[list[float]]:
        def asked(sample: ScoredTurns, key: str) -> tuple[tuple[int, ...], str]:
            call = _call(sample.episode.turns[-1])
            return tuple(scorer.encoder.prompt(call.chat, tools=call.tools)), key

        by_group = [[asked(sample, group.key) for sample in _answered(group)] if group.key else [] for group in groups]
        pairs = {
            each: PromptAndReply(list(each[0]), scorer.encoder.reply(each[1])) for each in itertools.chain(*by_group)
        }
        pairs = {each: pair for each, pair in pairs.items() if pair.fits(scorer.context)}
        logprobs = dict(zip(pairs, scorer.token_id_logprobs(list(pairs.values())) if pairs else [], strict=True))
        values = []
        for group, questions in zip(groups, by_group, strict=True):
            if not group.key:
                values.append([sample.episode.scores[game.metric] for sample in group.samples])
                continue
            least = min((logprobs[each] for each in questions if each in logprobs), default=0.0)
            answered = zip(_answered(group), questions, strict=True)
            found = [logprobs.get(each, least) - _cost(sample) for sample, each in answered]
            of_fault, remaining = min(found) - FAULT_COST, iter(found)
            values.append([next(remaining) if sample.episode.actions else of_fault for sample in group.samples])
        return values


def worded_key(game: Game, groups: Sequence[Group]) -> str | None:
    """The last reply from which the program would return the right answer, as the task's best run shows it."""
    runs = [sample.episode for group in groups for sample in _answered(group)]
    if not runs:
        return None
    best = max(runs, key=lambda run: run.scores[game.metric])
    key, last, answer = key_of(game, best, 0), best.turns[-1], best.actions[0].strip()
    if key is None or last.tool_calls or (last.cut and _call(last).instruction):  # a cut reply's format is unchecked
        return None
    if answer.casefold() == last.text.strip().casefold():
        return key
    if not answer or answer not in last.text or last.cut or len(last.text) - len(answer) > LONGEST_WRAPPING:
        return None
    before, _, after = last.text.rpartition(answer)
    return before + key + after


def _answered(group: Group) -> list[ScoredTurns]:
    """Where a fault or a full context ended a run, its last reply is no answer."""
    return [sample for sample in group.samples if sample.episode.actions]


def _before_the_answer(group: Group) -> Group:
    samples = []
    for sample in group.samples:
        answer = len(sample.episode.turns) - 1 if sample.episode.actions else None
        samples.append(replace(sample, turns=[turn for turn in sample.turns if turn != answer]))
    return replace(group, samples=[sample for sample in samples if sample.turns])


def _with_quotes(game: Game, group: Group, key: str, play: Play) -> Group:
    """Where the program acts on a message before the last agent reads, no other text can be tried in its place.

    So if every run failed, its agent is taught to tell all that it knows, if that fits in a message.
    """
    all_failed = all(sample.episode.scores[game.metric] < game.score_range[1] for sample in group.samples)
    quotes, told_all = [], []
    for sample in _answered(group):
        episode = sample.episode
        for place, reader in _messages(sample):
            model = _model(group, episode.turns[place])
            assert model
            texts, is_whole = _quotes(game, model, episode.turns[place], episode.turns[reader], key)
            if reader == len(episode.turns) - 1:
                quotes += [_quoted(episode, place, model, text, is_read=True) for text in texts]
            elif is_whole and all_failed:
                told_all += [_quoted(episode, place, model, text, is_read=False) for text in texts]
    play.supervised += [replace(quote, reward=len(group.samples)) for quote in told_all[:1]]
    return replace(group, samples=[*group.samples, *quotes])


def _messages(sample: ScoredTurns) -> Iterator[tuple[int, int]]:
    """Its replies that another agent's prompt holds as they are, each with the last turn of such a reader."""
    turns = sample.episode.turns
    for place in sample.turns:
        turn = turns[place]
        is_prose = turn.text.strip() and not turn.tool_calls and not turn.text.startswith(("{", "[", "```"))
        readers = [
            later
            for later in range(place + 1, len(turns))
            if turns[later].agent != turn.agent and turn.text in _told(turns[later])
        ]
        if is_prose and readers and not _call(turn).instruction:  # a quote would teach it to break its format
            yield place, readers[-1]


def _quotes(game: Game, model: LocalModel, turn: Turn, reader: Turn, key: str) -> tuple[list[str], bool]:
    """Of what the speaker was told and its reader was not, and whether the one quote is all of that."""
    limit = model.sampling.message_budget(Request(game, turn.seat, turn.call, (), seed=0))
    known = one_line(" ".join(message["content"] for message in _replaced(_call(reader), turn.text, "").messages))
    new = [sentence for sentence in dict.fromkeys(sentences(_told(turn))) if sentence not in known]
    news = News(new, model, limit)
    if whole := news.whole:
        return [whole], True
    knows_key = words(key) and words(key) <= words(" ".join(new))
    return news.pieces(f"{key} {known}", key if knows_key else None), False


def _quoted(episode: Episode, place: int, model: LocalModel, text: str, is_read: bool) -> ScoredTurns:
    turns = list(episode.turns)
    if is_read:
        turns[-1] = replace(turns[-1], call=_replaced(_call(turns[-1]), turns[place].text, text))
    turns[place] = _dictated(model, turns[place], text, "quote")
    return ScoredTurns(replace(episode, turns=tuple(turns)), [place], source="quote")


def _teach_key(group: Group, episode: Episode, key: str, weight: int, play: Play) -> None:
    if model := _model(group, episode.turns[-1]):
        last = _dictated(model, episode.turns[-1], key, "key")
        if last.input_tokens + last.output_tokens <= model.context:
            taught = replace(episode, turns=(*episode.turns[:-1], last))
            play.supervised.append(ScoredTurns(taught, [len(taught.turns) - 1], weight, "key"))


def _dictated(model: LocalModel, turn: Turn, text: str, source: Source) -> Turn:
    call = _call(turn)
    prompt = model.encoder.prompt(call.chat, tools=call.tools)
    return replace(dictated(model, prompt, text, source), seat=turn.seat, call=call)


def _replaced(call: Call, old: str, new: str) -> Call:
    """In its last place, since a message comes after whatever it repeats."""
    messages = list(call.messages)
    for place, message in reversed(list(enumerate(messages))):
        if _is_told(message) and old in message["content"]:
            before, _, after = message["content"].rpartition(old)
            messages[place] = message | {"content": before + new + after}
            break
    return replace(call, messages=messages)


def _is_told(message: dict[str, str]) -> bool:
    """An agent's instructions and its own words are nothing to quote."""
    return message["role"] in ("user", "tool")


def _told(turn: Turn) -> str:
    return "\n".join(message["content"] for message in _call(turn).messages if _is_told(message))


def _cost(sample: ScoredTurns) -> float:
    agent = sample.messages[0].agent
    turns = [turn for turn in sample.episode.turns[:-1] if turn.agent == agent]
    return sum(TOKEN_COST * turn.output_tokens + CUT_COST * turn.cut for turn in turns)


def _model(group: Group, turn: Turn) -> LocalModel | None:
    assert group.spec
    return trained_model(group.spec.players[turn.seat], turn.seat)


def _call(turn: Turn) -> Call:
    assert turn.call
    return turn.call
