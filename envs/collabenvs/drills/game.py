"""The drills' language: a round of talk, and then a round of actions."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np

from collabenvs.drills import drawing, scripts
from collabenvs.drills.dialogue import BUILDINGS, COLOURS, NAMES, Briefing, briefing, read_action, read_orders
from collabenvs.drills.generator import DRILLS
from collabenvs.drills.presets import PRESETS
from collabenvs.drills.rules import UNKNOWN, WAIT, Observation, Rules, State
from collabtrain import Chat, Game, Message, as_chat

_KINDS = ("chore", "start", "supply", "use", "hard_sync", "soft_sync")
_JOBS = "Each job is at a site, which is a colour and a building. Work at any other site does nothing."
_ACTIONS = (
    'An action is "Wait", or "Work" with the colour and the building, as in "Work red mill". '
    f"The colours are {', '.join(COLOURS)}, and the buildings are {', '.join(BUILDINGS)}."
)


@dataclass(frozen=True)
class Drills(Game):
    """All agents talk at once, hear each other, and then act at once. Each step starts a fresh context."""

    name = "drills"
    level = "short"
    metric = "coordination"
    assent = staticmethod(scripts.assent)
    scripts = scripts.SCRIPTS
    presets = PRESETS
    palette = drawing.PALETTE
    picture = staticmethod(drawing.picture)
    remembers = False
    interim_rewards = True
    message_tokens = 32
    wording = {
        "team": 'A site is a colour and a building. Share clues, then answer "Act" like "Work red mill" or "Wait".',
        "solo": 'Give each agent a line, like "Ann: Work red mill" or "Ben: Wait".',
        "chore": "Chore for one.",
        "start": "Start a handover for another to finish.",
        "finish": "Finish what $starters began, within $steps.",
        "supply": "Fetch a tool for $recipient.",
        "use": "$recipient must use the tool.",
        "hard_sync": "Lift: needs $needed at once.",
        "soft_sync": "Haul: best with $needed at once.",
        "clue": "Site: $colour $building.",
        "specialist": "Best: $name.",
        "you": "You are $name.",
        "act": "Act.",
    }
    full_wording = {
        "team": f"You work in a team, on one job at a time. {_JOBS} A ? is a part of the site that only a teammate is "
        "told, and only one of you is told who is best. First everyone writes one message: say what you know, and who "
        f"should go. When you are asked for your action, give it in one line. {_ACTIONS}",
        "solo": f"You direct a team, on one job at a time. {_JOBS} "
        f'{_ACTIONS} Reply with a line for every agent, also for one who waits, as in "Ann: Wait".',
        "chore": "The job: a chore. Only the agent who is best should work.",
        "start": "The job: start a handover. Somebody must work, but not everybody. Keep the best back to finish it.",
        "finish": "The job: finish the handover that $starters began, within $steps steps. One other should work.",
        "supply": "The job: fetch a tool for $recipient, who cannot do that. Only the agent who is best should work.",
        "use": "The job: use the tool. $recipient must work.",
        "hard_sync": "The job: lift a load. $needed agents must work at the site at once.",
        "soft_sync": "The job: haul a load. $needed agents should work at the site at once.",
        "act": 'Now give your action: "Wait", or "Work", a colour and a building.',
    }
    full_message_tokens = 96
    untrained_tokens = 512

    agents: int = 2
    alpha: float = 0.6
    messages: bool = True  # without them, there is no round of talk

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_range("agents", 2, len(NAMES))
        self.check_range("alpha", 0.0, 1.0)

    @property
    def env(self) -> Rules:
        return Rules(self.agents, float(self.alpha))

    @property
    def informants(self) -> Sequence[int]:
        return range(self.agents if self.messages else 0)

    def speakers(self, state: State, dialogue: Sequence[Message]) -> Sequence[int]:
        return range(self.seats)

    def view(self, observations: Sequence[Observation], seat: int) -> Briefing:
        return briefing(observations, seat, bool(self.twin), self.messages)

    def prompt(self, view: Briefing, seat: int, dialogue: Sequence[Message]) -> Chat:
        if view.alone:
            job = self._drill(view)
            if self.wording_name == "full":
                job += f"\nGive a line for {' and a line for '.join(NAMES[: self.agents])}."
            return as_chat(self.say("solo"), job, seat, ())
        opening = f"{self.say('you', name=NAMES[seat])} {self._drill(view)}"
        if not dialogue:
            return as_chat(self.say("team"), opening if view.talking else f"{opening}\n{self.say('act')}", seat, ())
        # Each on one line, so that no message can pass for another seat's.
        heard = [
            f"{NAMES[message.seat]}: {' '.join(message.text.split())}" for message in dialogue if message.seat != seat
        ]
        answer = Message(-1, "\n".join([*heard, self.say("act")]))
        return as_chat(self.say("team"), opening, seat, [dialogue[seat], answer], label="")

    def _drill(self, view: Briefing) -> str:
        job = self.say(
            "finish" if view.starters else _KINDS[view.kind],
            starters=" and ".join(NAMES[seat] for seat in view.starters),
            steps=view.steps_left,
            recipient=NAMES[view.recipient],
            needed=view.needed,
        )
        return f"{job} {self.private_text(view, 0)}"

    def private_text(self, view: Briefing, seat: int) -> str:
        site = self.say("clue", colour=(*COLOURS, "?")[view.colour], building=(*BUILDINGS, "?")[view.building])
        best = [] if view.specialist == UNKNOWN else [self.say("specialist", name=NAMES[view.specialist])]
        return " ".join([site, *best])

    def twin_prompt(self, view: Briefing, texts: Sequence[str]) -> Chat:
        """The twin is told the first colour, building and name that the texts have."""
        kinds = (COLOURS, BUILDINGS, NAMES[: self.agents])
        colour, building, best = (next(iter(scripts.named(words, " ".join(texts))), UNKNOWN) for words in kinds)
        return self.prompt(view._replace(colour=colour, building=building, specialist=best), 0, ())

    def valid(self, seat: int, text: str, dialogue: Sequence[Message]) -> bool:
        if self.twin:
            return read_orders(text, self.agents) is not None
        return bool(text.strip()) if self.messages and not dialogue else read_action(text, NAMES[seat]) is not None

    def reply_forms(self, view: Briefing, seat: int, dialogue: Sequence[Message]) -> str:
        if self.twin:
            names = ", ".join(NAMES[: self.agents])
            return f"There is a line for each of {names}: the name, a colon and an action. {_ACTIONS}"
        return f"The player is {NAMES[seat]}, and gives their own action. {_ACTIONS}"

    def referee(self, state: State, messages: Sequence[Message]) -> list[list[int]]:
        if self.twin:
            orders = read_orders(messages[-1].text, self.agents) if messages[-1].valid else None
            return [orders or [WAIT] * self.agents]
        if self.messages and len(messages) == self.agents:
            return []
        actions = []
        for message in messages[-self.agents :]:
            action = read_action(message.text, NAMES[message.seat]) if message.valid else None
            actions.append(WAIT if action is None else action)
        return [actions]

    def answer_key(self, state: State, seat: int, dialogue: Sequence[Message]) -> str | None:
        """Everyone's right action, of which a seat's own line counts. Talk has no key.

        With a seat's own action alone, talk takes on that form too, and loses all word of who should go.
        """
        if self.messages and not self.twin and not dialogue:
            return None
        return scripts.right_orders(briefing(_observations(self.env, state), 0, alone=True, talking=False))

    def facts(self, state: State, message: Message) -> list[bool]:
        if self.twin or read_action(message.text) is not None:
            return []
        site = state.task.sites[min(state.drill, DRILLS - 1)].tolist()
        return [
            said == true
            for words, true in zip((COLOURS, BUILDINGS), site, strict=True)
            for said in scripts.named(words, message.text)
        ]

    def features(self, state: State, dialogue: Sequence[Message]) -> list[float]:
        """The kind of drill, how far the episode has come, and which parts of the site have been said."""
        drill = min(int(state.drill), DRILLS - 1)
        kind, said = int(state.task.kinds[drill]), "\n".join(message.text for message in dialogue)
        told = [
            true in scripts.named(words, said)
            for words, true in zip((COLOURS, BUILDINGS), state.task.sites[drill], strict=True)
        ]
        return [*np.eye(len(_KINDS))[kind], bool(state.tries), drill / DRILLS, bool(state.done[0]), *told]


@functools.partial(jax.jit, static_argnums=0)
def _observations(env: Rules, state: State) -> list[Observation]:
    return [env.observe(state, seat) for seat in range(env.agents)]
