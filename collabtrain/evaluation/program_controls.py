"""The controls of a program. Its team episodes tell who its agents are, and give the replies of other tasks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from collabtrain.episode import Episode
from collabtrain.players.match import Control
from collabtrain.players.withheld import WITHHELD

EACH_AGENT = "_*"  # ends a planned setting, such as `muted_*`, which is played for each agent that the team called


def planned_as(setting: str, planned: Iterable[str]) -> str | None:
    """Which of a job's settings this one was played for."""
    names = (setting, setting.partition("_")[0] + EACH_AGENT)
    return next((name for name in planned if name in names), None)


class ProgramControls:
    def __init__(self, team: Sequence[Episode]) -> None:
        """`team` is in the order of the tasks."""
        self.agents = sorted({turn.agent for episode in team for turn in episode.turns})
        whole = [episode for episode in team if episode.turns and not episode.lost and not episode.error]
        self._last = {episode.id: episode.turns[-1].agent for episode in whole}
        self._usually_last = next((agent for agent, _ in Counter(self._last.values()).most_common(1)), "")
        self._places = {task: place for place, task in enumerate(dict.fromkeys(episode.task_id for episode in team))}
        self._replies: dict[str, dict[int, list[str]]] = defaultdict(dict)  # by agent and the place of a task
        for episode in team:
            for agent in self.agents:
                # Another task's tool calls would act on the wrong customer, so only messages are swapped.
                if texts := [turn.text for turn in episode.turns if turn.agent == agent and not turn.tool_calls]:
                    self._replies[agent].setdefault(self._places[episode.task_id], texts)

    def settings(self, planned: str) -> list[str]:
        if not planned.endswith(EACH_AGENT):
            return [planned]
        return [f"{planned.removesuffix(EACH_AGENT)}_{agent}" for agent in self.agents]

    def control(self, setting: str, task: str, team_id: str) -> Control | None:
        """For one episode. `team_id` is that of the team's on the same task."""
        kind, _, name = setting.partition("_")
        if kind == "silent":
            last = self._last.get(team_id, self._usually_last)
            return lambda agent, count: None if agent == last else WITHHELD
        if kind not in ("muted", "swapped"):
            return None
        texts = self._of_next_task(name, task) if kind == "swapped" else [WITHHELD]
        return lambda agent, count: texts[min(count, len(texts) - 1)] if agent == name else None

    def _of_next_task(self, agent: str, task: str) -> list[str]:
        """The next in which that agent wrote."""
        for step in range(1, len(self._places)):
            if texts := self._replies[agent].get((self._places[task] + step) % len(self._places)):
                return texts
        return [WITHHELD]
