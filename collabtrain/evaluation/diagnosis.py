"""A game's findings on each decision: from the true state where it can tell, and otherwise from a judge."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from collabtrain.episode import Episode, Finding, Message, Turn
from collabtrain.evaluation.statistics import estimate, task_means
from collabtrain.games.faults import Faults
from collabtrain.games.game import Chat, Game
from collabtrain.games.tasks import derive_seed
from collabtrain.players import Failure, Player, Request
from collabtrain.records import Measure

JUDGE_TOKENS = 256
_ANSWER = re.compile(r"^\W*q?(\d{1,3})\W+(yes|unclear|no)\b", re.MULTILINE)
_WORTH = {"yes": 1.0, "unclear": 0.5, "no": 0.0}


@dataclass(frozen=True)
class _Question(Request):
    """Its view is the whole prompt."""

    @property
    def chat(self) -> Chat:
        return [{"role": "user", "content": self.view}]

    @property
    def message_tokens(self) -> int:
        return JUDGE_TOKENS


def has_diagnosis(game: Game) -> bool:
    """Whether the game has findings to give."""
    return type(game).diagnose is not Game.diagnose


def diagnose(game: Game, episodes: Sequence[Episode], judge: Player | None = None) -> list[Episode]:
    """The episodes with their findings. A question that no judge answers stays unanswered, and is never a zero."""
    faults = Faults()
    by_place = faults.each(range(len(episodes)), lambda place: _findings(game, episodes[place]))
    found = list(by_place.values())
    prompts = list(dict.fromkeys(finding.prompt for findings in found for finding in findings if finding.prompt))
    replies = {}
    if judge and prompts:
        questions = [_Question(game, 0, prompt, (), derive_seed(prompt)) for prompt in prompts]
        replies = dict(zip(prompts, judge.reply(questions), strict=True))
    diagnosed = list(episodes)
    for place, findings in by_place.items():
        answered = tuple(_answered(finding, replies.get(finding.prompt)) for finding in findings)
        diagnosed[place] = replace(episodes[place], findings=answered)
    faults.raise_first(game.name, diagnosed)
    return diagnosed


def _findings(game: Game, episode: Episode) -> list[Finding]:
    if episode.lost:
        return []
    states = [moment.world and moment.world.state for moment in episode.decisions()]
    found = []
    earlier: list[Message] = []
    for decision, (before, after) in enumerate(zip(states, states[1:], strict=False)):
        turns = [turn for turn in episode.turns if turn.decision == decision]
        for finding in game.diagnose(before, after, tuple(earlier), turns):
            found.append(replace(finding, decision=decision))
        earlier += [Message(turn.seat, turn.text, turn.valid) for turn in turns]
    return found


def _answered(finding: Finding, reply: Turn | Failure | None) -> Finding:
    finding = replace(finding, prompt="")  # it follows from the episode, and is long
    answers = dict(_ANSWER.findall(reply.text.lower())) if isinstance(reply, Turn) else {}
    numbers = [str(number + 1) for number in range(finding.questions)]
    if not numbers or not all(number in answers for number in numbers):
        return finding
    return replace(finding, score=fmean(_WORTH[answers[number]] for number in numbers))


def summarise_findings(episodes: Sequence[Episode]) -> dict[str, Measure]:
    """By measure: the share of each label, or the computed and the judged scores apart, with the share of each."""
    measures: dict[str, list[tuple[str, Finding]]] = defaultdict(list)
    for episode in episodes:
        for finding in episode.findings:
            measures[finding.measure].append((episode.task_id, finding))
    return {name: _summary(found) for name, found in sorted(measures.items())}


def _summary(found: Sequence[tuple[str, Finding]]) -> Measure:
    if labels := sorted({finding.label for _, finding in found} - {""}):
        shares = {label: task_means((task, finding.label == label) for task, finding in found) for label in labels}
        return {"count": len(found), "labels": {label: estimate(share) for label, share in shares.items()}}
    computed = [(task, finding.score) for task, finding in found if finding.score is not None and not finding.questions]
    judged = [(task, finding.score) for task, finding in found if finding.score is not None and finding.questions]
    return {
        "count": len(found),
        "computed": estimate(task_means(computed)),
        "computed_share": len(computed) / len(found),
        "judged": estimate(task_means(judged)),
        "judged_share": len(judged) / len(found),
    }
