"""Exploring with quotes: a message's samples compete with pieces of what its speaker knows, for being played on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from collabtrain.episode import Episode, Tokens, Turn
from collabtrain.games.game import Game
from collabtrain.players import CONTEXT_FULL, Failure, Player, Request
from collabtrain.players.local import LocalModel
from collabtrain.rl.audience import FILLER, Audience, answer_of, audience_of, blunders
from collabtrain.rl.explore import ByMessage, branches, fork_at, one_branch_each, spoke
from collabtrain.rl.quotes import likeliest, sentences, words
from collabtrain.rl.readers import trained_model
from collabtrain.rl.types import TIE, Group, GroupSpec, Play, ScoredTurns, Source, keys_for
from collabtrain.rollout import Match, rollout


@dataclass(frozen=True)
class Quoting(ByMessage):
    """A sample is one message. The policy's answers are not sampled: it is made to say the key, and trained on that.

    No reward is logged, as keys and quotes earned it.
    """

    quote_weight: float  # at 1, a quote weighs as much as the key, and as a group whose samples all have advantage 1
    imitates_samples: bool = False  # whether the best of a group is supervised even if it is no quote
    tells_all: bool = False  # whether to say all that fits in a message without sampling, as nothing is worth more

    def sample(self, game: Game, specs: Sequence[GroupSpec], size: int, play: Play) -> list[Group]:
        forks = self.play_to_messages(game, specs, size, play)
        quoted = self._quote(game, forks)
        groups = []
        for fork, episodes, quotes in zip(forks, branches(game, forks, size), quoted, strict=True):
            play.episodes += episodes
            if samples := [ScoredTurns(episode, [episode.fork_turn]) for episode in episodes if spoke(episode)]:
                texts = {sample.messages[0].text for sample in samples if not sample.messages[0].cut}
                samples += [quote for quote in quotes if quote.messages[0].text not in texts]
                groups.append(Group(fork.start, samples, fork))
        return groups

    def go_on(self, game: Game, groups: Sequence[Group], play: Play) -> list[GroupSpec]:
        played = []
        for group in groups:
            assert group.spec
            best = best_of(group.samples)
            play.measures["twin/quote_rate"].append(best.source == "quote")
            size = len(group.sampled.rewards)
            if best.source == "quote":
                play.supervised.append(replace(best, reward=self.quote_weight * size))
            elif self.imitates_samples and not group.sampled.tied:
                play.supervised.append(ScoredTurns(replace(best.episode, weight=1), best.turns, size, "best"))
            played.append((group.spec, best.episode))
        return self.next_forks(game, played, play)

    def play_to_messages(self, game: Game, specs: Sequence[GroupSpec], size: int, play: Play) -> list[GroupSpec]:
        """Plays the keys, the whole views and the partners' turns, up to where a message has to be chosen."""
        forks = []
        waiting = [fork_at(game, spec, spec.origin.episode) for spec in specs]
        while waiting:
            partners, answers, talks = [], [], []
            for fork, key in zip(waiting, keys_for(game, waiting), strict=True):
                if _speaker(fork) is None:
                    partners.append(fork)
                elif key and (answer := self.answer(game, fork.origin.episode, key)):
                    answers.append((fork, answer))
                else:
                    talks.append((fork, key))
            played = one_branch_each(game, partners)
            for (fork, _), told in zip(talks, self._tell_all(game, talks), strict=True):
                if told is None:
                    forks.append(fork)
                else:
                    played.append((fork, told))
                    play.supervised.append(ScoredTurns(told, [told.fork_turn], self.quote_weight * size, "quote"))
            for (fork, _), episode in zip(answers, _dictate(game, answers, "key"), strict=True):
                played.append((fork, episode))
                if spoke(episode):
                    play.supervised.append(ScoredTurns(episode, [episode.fork_turn], size, "key"))
            waiting = self.next_forks(game, played, play)
        return forks

    def answer(self, game: Game, moment: Episode, key: str) -> str | None:
        return key if game.twin else answer_of(game, moment, key)

    def _tell_all(self, game: Game, talks: Sequence[tuple[GroupSpec, str | None]]) -> list[Episode | None]:
        """Each episode after its speaker has told all that it knows. None if that is too long, or against the rules."""

        def told(fork: GroupSpec, key: str | None) -> Episode | None:
            moment = fork.origin.episode
            if not (self.tells_all and key and (whole := whole_news(audience_of(game, moment), fork))):
                return None
            episode, untold = _dictate(game, [(fork, whole), (fork, FILLER)], "quote")
            if not (spoke(episode) and spoke(untold) and episode.turns[-1].valid):
                return None
            return None if blunders(game, [episode, untold], key)[0] else episode

        return [told(fork, key) for fork, key in talks]

    def _quote(self, game: Game, forks: Sequence[GroupSpec]) -> list[list[ScoredTurns]]:
        by_fork = []
        for fork, key in zip(forks, keys_for(game, forks), strict=True):
            by_fork.append(_quotes(game, fork, key) if key and self.quote_weight else [])
        offered = [(fork, text) for fork, texts in zip(forks, by_fork, strict=True) for text in texts]
        played = iter(_dictate(game, offered, "quote"))
        quoted = []
        for texts in by_fork:
            episodes = [next(played) for _ in texts]
            valid = [episode for episode in episodes if spoke(episode) and episode.turns[-1].valid]
            quoted.append([ScoredTurns(episode, [episode.fork_turn], source="quote") for episode in valid])
        return quoted


def best_of(samples: Sequence[ScoredTurns]) -> ScoredTurns:
    """A quote must beat every sample, so quotes fade out as the policy improves."""
    return max(samples, key=lambda sample: sample.reward - TIE * (sample.source == "quote"))


@dataclass(frozen=True)
class News:
    """The sentences that a speaker could tell, with its model and the most tokens of its message."""

    sentences: Sequence[str]
    model: LocalModel
    limit: int
    layout: str = ""  # a text that they come from

    @property
    def whole(self) -> str | None:
        """All of them, if that fits in one message. A whole text keeps its lines, as a map or a table needs."""
        whole = self.layout.strip() if sentences(self.layout) == list(self.sentences) else " ".join(self.sentences)
        return whole if whole and self._length(whole) <= self.limit else None

    def pieces(self, clues: str, key: str | None) -> list[str]:
        """The likeliest that fit. Give the key only if it is the speaker's to tell."""
        quotes = likeliest(self.sentences, clues, self.limit, self._length)
        if key and self._length(key) <= self.limit:
            quotes.append(key)
        return list(dict.fromkeys(quotes))

    def _length(self, text: str) -> int:
        return len(self.model.encoder.reply(text))


def dictated(model: LocalModel, prompt: list[int], text: str, source: Source) -> Turn:
    """A given text, in the tokens that the model would have written for it."""
    reply = model.encoder.reply(text)
    tokens = Tokens.dictated(prompt, reply)
    return Turn(text, input_tokens=len(prompt), output_tokens=len(reply), tokens=tokens, source=source)


def whole_news(audience: Audience, fork: GroupSpec) -> str | None:
    """All that the speaker could tell, if that fits in one message."""
    return _news(audience, fork).whole


def _news(audience: Audience, fork: GroupSpec) -> News:
    model = _speaker(fork)
    assert model
    return News(audience.news, model, model.limit_in(audience.game), audience.own)


def _quotes(game: Game, fork: GroupSpec, key: str) -> list[str]:
    audience = audience_of(game, fork.origin.episode)
    news = _news(audience, fork)
    if whole := news.whole:
        return [whole]
    return news.pieces(" ".join([key, *audience.texts]), key if _could_answer(audience, key) else None)


def _could_answer(audience: Audience, key: str) -> bool:
    """Whether the key is the speaker's to tell. Any other would be trained to guess."""
    if audience.speaks_again or not audience.news:
        return False
    # The key's own words are those that the twin would not be told anyway, as it is a lead-in or the options.
    blank = replace(audience, texts=("",) * len(audience.texts)).twin_chat("")
    telling = words(key) - words(" ".join(message["content"] for message in blank))
    return audience.knows_all or bool(telling and telling <= words(audience.own))


class _Dictated(Player):
    """Says a given text in a model's place."""

    def __init__(self, model: LocalModel, text: str, source: Source) -> None:
        self.model = model
        self.text = text
        self.source = source
        self.name = model.name

    def reply(self, requests: Sequence[Request]) -> list[Turn | Failure]:
        return [self._turn(request) for request in requests]

    def _turn(self, request: Request) -> Turn | Failure:
        prompt = self.model.encoder.prompt(request.chat, previous=request.previous)
        turn = dictated(self.model, prompt, self.text, self.source)
        return turn if turn.input_tokens + turn.output_tokens <= self.model.context else CONTEXT_FULL


def _dictate(game: Game, texts: Sequence[tuple[GroupSpec, str]], source: Source) -> list[Episode]:
    matches = []
    for fork, text in texts:
        moment, model = fork.origin.episode, _speaker(fork)
        assert model
        players = list(fork.players)
        players[moment.waiting[0]] = _Dictated(model, text, source)
        matches.append(Match(moment, players, fork.origin_seed, moment.fork_turn + 1))
    return rollout(game, matches)


def _speaker(fork: GroupSpec) -> LocalModel | None:
    """None if a partner speaks next."""
    seat = fork.origin.episode.waiting[0]
    return trained_model(fork.players[seat], seat)
