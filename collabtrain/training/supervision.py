"""Saying what the policy was shown, so that no supervised gain is credited to reinforcement learning."""

import re
from dataclasses import dataclass
from typing import Self

from collabtrain.games.game import Game
from collabtrain.players.loading import trained_with
from collabtrain.records import GapOrigin, TrainedWith
from collabtrain.rl.best_first import BestFirst
from collabtrain.rl.demonstrations import shows_team_play
from collabtrain.rl.explore import Explore
from collabtrain.rl.quote_credit import QuotedRuns
from collabtrain.rl.quoting import Quoting
from collabtrain.training.components import sft_data_for
from collabtrain.training.config import CollabConfig

ANSWER_STEP = "Listener credit also taught the final answer from the game's key, which is supervised."
TWIN_SFT = "SFT on the keys first taught solo play."
TWIN_STEPS_WITHOUT_QUOTES = "Under twin credit, the final answer was supervised with the key."
TWIN_STEPS = (
    "Under twin credit, the final answer was supervised with the key, and messages with the samples, or quotes of "
    "their speaker's view, that made that key likeliest."
)
QUOTE_STEPS = "Under quote credit, the last reply was supervised with the key, and others with quotes of their prompts."
_POOR_SCRIPTS = ("careless", "silent", "random")


@dataclass
class Supervision:
    """All that a run's policy learns by supervision."""

    args: CollabConfig
    earlier: TrainedWith  # of the adapter that the run begins from
    team_play: bool  # whether this run's warm start shows any
    explore: Explore
    has_keys: bool = True  # not where a scorer or a judge scores a program
    twin_was_taught: bool = False
    left_gap: bool | None = None  # whether a test found a clear gap after the warm start; None if there was no test

    @classmethod
    def of(cls, game: Game, args: CollabConfig, explore: Explore) -> Self:
        team_play = bool(args.warm_start_steps) and shows_team_play(game, sft_data_for(args))
        has_keys = not (game.args.get("scorer") or game.args.get("judge"))
        return cls(args, trained_with(args.init_adapter) if args.init_adapter else {}, team_play, explore, has_keys)

    @property
    def _was_warmed(self) -> bool:
        return "imitated" in (self.earlier.get("warm_start") or "")

    @property
    def gap_origin(self) -> GapOrigin:
        """The most that this run's warm start, or that of the adapter it began from, has shown."""
        earlier = self.earlier.get("gap_origin") or "pretrained"
        if self.team_play or earlier == "demonstrated":
            return "demonstrated"
        return "solo_taught" if self.args.warm_start_steps or self.twin_was_taught else earlier

    @property
    def note(self) -> str | None:
        notes = []
        if self.args.init_adapter:
            notes += ["Training began from an existing adapter.", self.earlier.get("warm_start") or ""]
        if self.args.warm_start_steps:
            # Or "the warm start" would be said to have shown both no team play and some.
            which = "A further" if self._was_warmed else "The"
            notes.append(f"{which} warm start {_warm_start_note(self.args, self.team_play, self.left_gap)}")
        if self.twin_was_taught:
            notes.append(TWIN_SFT)
        if isinstance(self.explore, Quoting):
            notes.append(TWIN_STEPS if self.explore.quote_weight else TWIN_STEPS_WITHOUT_QUOTES)
        if isinstance(self.explore, QuotedRuns) and self.has_keys:
            notes.append(QUOTE_STEPS)
        if isinstance(self.explore, BestFirst) and self.explore.key_weight:
            notes.append(ANSWER_STEP)
        sentences = re.split(r"(?<=\.) ", " ".join(filter(None, notes)))
        return " ".join(dict.fromkeys(sentences)) or None


def _warm_start_note(args: CollabConfig, team_play: bool, left_gap: bool | None) -> str:
    solo_script = args.warm_start_solo_script
    team_script = args.warm_start_team_script
    if args.warm_start_episodes:
        shown = f"the best {args.warm_start_best_share:.0%} of a file of {'' if team_play else 'solo '}episodes"
    elif not team_play:
        shown = f"the {solo_script} script alone, and no team play"
    elif args.warm_start_solo_share or args.warm_start_curriculum:
        shown = f"the {solo_script} script alone and the {team_script} script as a team"
    else:
        shown = f"the {team_script} script as a team"
    if team_play and not args.warm_start_episodes and team_script in _POOR_SCRIPTS and team_script != solo_script:
        shown += {
            True: ", so it induced the gap that reinforcement learning starts from",
            False: ", which is poor play on purpose, but it left no clear gap",
            None: ", which is poor play on purpose, so any gap that it left was induced",
        }[left_gap]
    return f"imitated {shown}. Its gain over the base model is supervised."
