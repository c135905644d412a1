"""What a message can add: what its speaker knows, and what the rest of the team will know without it."""

from collections.abc import Sequence
from dataclasses import dataclass

from collabtrain.episode import Episode, Message, Turn
from collabtrain.games.game import Chat, Game
from collabtrain.players import Player, Request
from collabtrain.rl.quotes import one_line, sentences
from collabtrain.rollout import Match, decision_messages, dialogue_of, rollout, views

FILLER = "..."  # stands for the messages to come, since only their order is wanted


@dataclass(frozen=True)
class Audience:
    """That of the seat which speaks next."""

    game: Game
    seat: int
    episode: Episode
    texts: tuple[str, ...]
    """By seat: its view if it will speak after this message, and otherwise those of its messages that were read."""
    own: str
    """The speaker's view."""
    news: tuple[str, ...]
    """The sentences of that view, and the messages that the speaker has heard, which its reader has not read."""
    knows_all: bool
    """Whether the speaker has read every other seat's view."""
    speaks_again: bool
    """In this decision."""

    def twin_chat(self, message: str) -> Chat:
        """The solo prompt, with this message in place of all that the speaker has kept to itself."""
        texts = list(self.texts)
        texts[self.seat] = one_line(f"{texts[self.seat]} {message}")
        return solo_chat(self.game, self.episode, texts)


class Saying(Player):
    def __init__(self, text: str) -> None:
        self.text = text

    def reply(self, requests: Sequence[Request]) -> list[Turn]:
        return [Turn(self.text) for _ in requests]


def private_texts(game: Game, episode: Episode) -> list[str]:
    """By seat, of the team's game."""
    seen = views(game, [(episode, seat) for seat in range(game.seats)])
    return [game.private_text(view, seat) for seat, view in enumerate(seen)]


def solo_chat(game: Game, episode: Episode, texts: Sequence[str]) -> Chat:
    """The twin's prompt at that moment, with these texts for the seats' views."""
    solo = game.alone()
    (view,) = views(solo, [(episode, 0)])
    return solo.twin_prompt(view, texts)


def audience_of(game: Game, episode: Episode) -> Audience:
    seat = episode.waiting[0]
    private = private_texts(game, episode)
    heard = dialogue_of(game, episode)
    said = (*heard, *(Message(turn.seat, turn.text, turn.valid) for turn in episode.turns[episode.round_start :]))
    later = _later_turns(game, episode, said)
    # Those who speak in the same round do not hear this message.
    readers = [(other, dialogue) for other, dialogue in later if other != seat and len(dialogue) > len(said)]
    read = _prompt_text(game, episode, *readers[0]) if readers else ""

    texts = []
    for other in range(game.seats):
        if other != seat and any(speaker == other for speaker, _ in later):
            texts.append(private[other])
        else:
            texts.append(" ".join(one_line(text) for who, text, _ in said if who == other and one_line(text) in read))

    own_prompt = _prompt_text(game, episode, seat, heard)
    known = [one_line(text) for who, text, _ in heard if who != seat and one_line(text) in own_prompt]
    news = [sentence for sentence in sentences(private[seat]) if sentence not in texts[seat]]
    news += [text for text in known if text not in read]
    knows_all = all(sentence in own_prompt for text in private for sentence in sentences(text))
    speaks_again = any(speaker == seat for speaker, _ in later[1:])
    return Audience(game, seat, episode, tuple(texts), private[seat], tuple(news), knows_all, speaks_again)


def answer_of(game: Game, episode: Episode, key: str) -> str | None:
    """What to say if this message is the decision: because any would end it, or because all who know something have
    spoken and the key would end it. Where the next speaker must agree, it then says the key's last line.
    """
    assert episode.world is not None
    state = episode.world.state
    earlier = decision_messages(episode)
    last_line = key.rpartition("\n")[2]

    def ends_it(text: str, reply: str | None = None) -> bool:
        own = [Message(seat, text) for seat in episode.waiting]
        next_seats = game.speakers(state, (*dialogue_of(game, episode), *own)) if reply else ()
        replies = [Message(seat, reply or "") for seat in next_seats]
        return len(game.referee(state, (*earlier, *own, *replies))) > 0

    if ends_it(FILLER):
        seat = episode.waiting[0]
        (view,) = views(game, [(episode, seat)])
        own_key = game.team_key(key, seat, game.private_text(view, seat))
        return own_key if ends_it(own_key) else None
    if not _all_have_spoken(game, episode):
        return None
    if earlier and earlier[-1].text == key and ends_it(last_line):
        return last_line
    return key if ends_it(key) or (ends_it(key, last_line) and not ends_it(FILLER, last_line)) else None


def _all_have_spoken(game: Game, episode: Episode) -> bool:
    """Or speak now. What a seat said in an earlier decision counts if that is remembered, and its view is the same."""
    last_turns = {turn.seat: (index, turn) for index, turn in enumerate(episode.turns)}

    def has_spoken(seat: int, text: str) -> bool:
        if seat in episode.waiting or seat not in last_turns:
            return seat in episode.waiting
        index, turn = last_turns[seat]
        is_recent = turn.decision >= len(episode.rewards)
        return is_recent or (game.remembers and private_texts(game, episode.at(index))[seat] == text)

    return all(has_spoken(seat, text) for seat, text in enumerate(private_texts(game, episode)) if text)


def blunders(game: Game, episodes: Sequence[Episode], key: str) -> list[bool]:
    """Which of these rival last messages the rules punish, as for a forbidden word or a hasty answer.

    Each is played to its decision's end, with nothing more told and the key as the answer.
    """
    if episodes[0].turns[-1].seat in game.advisers:
        return [False] * len(episodes)
    decision = episodes[0].turns[-1].decision
    while any(is_open := [not episode.ending and len(episode.rewards) == decision for episode in episodes]):
        matches = []
        for episode, goes_on in zip(episodes, is_open, strict=True):
            text = (goes_on and answer_of(game, episode, key)) or FILLER
            matches.append(Match(episode, [Saying(text)] * game.seats, 0, len(episode.turns) + goes_on))
        episodes = rollout(game, matches)
    rewards = [episode.scores.get(game.metric, sum(episode.rewards)) for episode in episodes]
    return [reward < max(rewards) for reward in rewards]


def _later_turns(game: Game, episode: Episode, said: tuple[Message, ...]) -> list[tuple[int, tuple[Message, ...]]]:
    """Each seat that speaks in this decision from now on, with the dialogue that it then answers."""
    assert episode.world is not None
    state = episode.world.state
    turns = [(seat, dialogue_of(game, episode)) for seat in episode.waiting]
    coming = [Message(seat, FILLER) for seat in episode.waiting]
    awaited = set(range(game.seats))
    while awaited and len(episode.turns) + len(coming) < game.message_limit:
        if len(game.referee(state, (*decision_messages(episode), *coming))):
            break
        dialogue = (*said, *coming)
        for seat in game.speakers(state, dialogue):
            turns.append((seat, dialogue))
            coming.append(Message(seat, FILLER))
            awaited.discard(seat)
    return turns


def _prompt_text(game: Game, episode: Episode, seat: int, dialogue: tuple[Message, ...]) -> str:
    (view,) = views(game, [(episode, seat)])
    return one_line(" ".join(message["content"] for message in game.prompt(view, seat, dialogue)))
