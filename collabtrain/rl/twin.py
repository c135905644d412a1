"""The twin: a frozen model that plays alone, with every view. It has or finds the key, and says how likely it is."""

from collections.abc import Sequence
from dataclasses import replace

from collabtrain.engine.scorer import PromptAndReply
from collabtrain.episode import Episode
from collabtrain.games.game import Chat, Game
from collabtrain.games.tasks import derive_seed
from collabtrain.players.local import LocalModel
from collabtrain.rl.audience import Saying, private_texts
from collabtrain.rl.quotes import sentences
from collabtrain.rl.readers import key_of, scorer_of
from collabtrain.rollout import Match, rollout

SAMPLES = 8  # of solo play, in the search for a key
SENTENCES = 32  # of the views, in that search


class Twin:
    """Good for one rollout, as its model's cache is."""

    def __init__(self, model: LocalModel) -> None:
        self.model = model
        self._keys: dict[tuple[str, str, str], str | None] = {}

    def keys(self, game: Game, moments: Sequence[Episode]) -> list[str | None]:
        """The right solo answer at each moment: the game's, or else a perfect one that was found. None if none was."""
        names = [(moment.game, moment.task_id, repr(moment.actions)) for moment in moments]
        solo = game.alone()
        missing = {}
        for name, moment in zip(names, moments, strict=True):
            if name not in self._keys:
                alone = _as_solo(moment)
                self._keys[name] = key_of(solo, alone, 0)
                if self._keys[name] is None:
                    missing[name] = alone
        self._keys.update(zip(missing, self._search(game.alone(""), list(missing.values())), strict=True))
        return [self._keys[name] for name in names]

    def logprobs(self, pairs: Sequence[tuple[Chat, str]]) -> list[float | None]:
        """Of each key as the reply to its chat. None where they overflow the context."""
        scorer = scorer_of(self.model)
        assert scorer
        encoder = self.model.encoder
        encoded = [PromptAndReply(encoder.prompt(chat), encoder.reply(key)) for chat, key in pairs]
        fitting = iter(scorer.token_id_logprobs([pair for pair in encoded if pair.fits(self.model.context)]))
        return [next(fitting) if pair.fits(self.model.context) else None for pair in encoded]

    def _search(self, team: Game, moments: Sequence[Episode]) -> list[str | None]:
        """Each sentence of the views is put to the referee as the answer. Where none is perfect, the twin tries."""
        solo = team.alone()
        quoting = []
        for moment in moments:
            texts = [sentence for text in private_texts(team, moment) for sentence in sentences(text)][:SENTENCES]
            quoting.append([Match(moment, [Saying(text)], 0, decisions=len(moment.rewards) + 1) for text in texts])
        going_on = []
        for episodes in _play(solo, quoting):
            distinct = {repr(episode.actions): episode for episode in episodes}.values()
            going_on.append([Match(episode, [self.model], derive_seed(episode.task_id)) for episode in distinct])
        tried = _play(solo, going_on)

        sampling = []
        for moment, episodes in zip(moments, tried, strict=True):
            solved = any(_is_perfect(solo, episode) for episode in episodes)
            seeds = [derive_seed(moment.task_id, number) for number in range(0 if solved else SAMPLES)]
            sampling.append([Match(moment, [self.model], seed) for seed in seeds])
        by_moment = zip(moments, tried, _play(solo, sampling), strict=True)
        return [_perfect_answer(solo, moment, quoted + sampled) for moment, quoted, sampled in by_moment]


def _as_solo(moment: Episode) -> Episode:
    """The same state, before one seat that has heard nothing."""
    return replace(moment, twin="solo", turns=(), waiting=(0,), round_start=0, before=None)


def _play(game: Game, by_moment: Sequence[Sequence[Match]]) -> list[list[Episode]]:
    played = iter(rollout(game, [match for matches in by_moment for match in matches], rewindable=False))
    return [[next(played) for _ in matches] for matches in by_moment]


def _perfect_answer(game: Game, moment: Episode, episodes: Sequence[Episode]) -> str | None:
    """The shortest message that ended the moment's decision on the way to the top score."""
    answers = []
    for episode in episodes:
        turns = [turn for turn in episode.turns if turn.decision == len(moment.rewards)]
        if _is_perfect(game, episode) and turns and turns[-1].valid and turns[-1].text.strip():
            answers.append(turns[-1].text)
    return min(answers, key=len, default=None)


def _is_perfect(game: Game, episode: Episode) -> bool:
    return episode.scores[game.metric] >= game.score_range[1]
