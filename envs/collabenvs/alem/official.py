"""The `official` level: the authors' rules text and observations, under the leaderboard's protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from collabenvs.alem import upstream
from collabenvs.alem.frames import UNREAD, Frame
from collabenvs.alem.game import DIFFICULTIES, Alem
from collabenvs.alem.replies import MESSAGE_CHARACTERS, SCRATCHPAD_CHARACTERS, action_names, reasoning_in
from collabenvs.alem.sights import Bodies
from collabtrain import Chat, Message, as_chat

MESSAGE_ROUNDS = 4
ROLES = ("warrior", "forager", "miner")


@dataclass(frozen=True)
class OfficialAlem(Alem):
    """The authors' package has no reply format, history or messages, so the wording of those is ours."""

    level = "official"
    message_tokens = 8192
    temperature = 1.0
    wording = {
        "reasoning": "Begin your reply by reasoning about what to do.",
        "no_reasoning": "Reply with the tags alone.",
        "action": "Name exactly one of your available actions, like <action>Move East</action>.",
        "solo": "You steer all three agents. Name an available action for each, in order, like "
        "<action>Do</action><action>Move East</action><action>Noop</action>.",
        "messages": "You may add <communication>up to $characters characters</communication>, which your teammates "
        "read at their next step.",
        "scratchpad": "You may add <scratchpad>up to $characters characters</scratchpad>, which only you see, until "
        "you write another.",
        "unread": "Your last reply named no action in the right form, so it was played as Noop.",
        "heard": "Messages of $ago step(s) ago:\n$messages",
        "notes": "Your scratchpad:\n$notes",
        "thought": "Your reasoning at the last step:\n$reasoning",
    }

    reasoning: bool = True

    def prompt(self, view: Bodies, seat: int, dialogue: Sequence[Message]) -> Chat:
        *earlier, now = view.history()
        parts = [self._observations(frames, latest=False) for frames in earlier]
        last_reply = dialogue[seat - self.seats].text if dialogue else ""
        if self.reasoning and (thought := reasoning_in(last_reply)):
            parts.append(self.say("thought", reasoning=thought))
        rounds = self.heard(dialogue, MESSAGE_ROUNDS)
        for ago, lines in zip(range(len(rounds), 0, -1), rounds, strict=True):
            if lines:
                parts.append(self.say("heard", ago=ago, messages="\n".join(lines)))
        if notes := self.notes(seat, dialogue):
            parts.append(self.say("notes", notes=notes))
        rules = self._rules(seat, int(now[seat].world.player_level))
        return as_chat(rules, "\n\n".join([*parts, self._observations(now, latest=True)]), seat, ())

    def observation(self, frame: Frame, seat: int) -> tuple[str, str]:
        """The surroundings and the inventory, as the authors' wrapper words them."""
        action, refused, reward, unlocked = frame.feedback
        achievements = list(upstream.module("alem_coop.constants").Achievement)
        feedback = {
            "reward": float(reward),
            "new_achievements": [achievements[index].name for index in np.flatnonzero(unlocked)],
            "last_action": action_names(seat)[max(int(action), 0)],
            "action_failed": bool(refused),
        }
        describe = upstream.wrapper(self.difficulty).describe_frame
        surroundings, inventory = describe(frame.world, seat, **(feedback if frame.world.timestep else {}))
        # Their own list of legal actions takes 0.2 s, as it recomputes the mask outside `jit`.
        legal = "".join(f"\n - {action_names(seat)[index]}" for index in np.flatnonzero(frame.legal))
        return surroundings, f"{inventory}\n\nAvailable actions:{legal}" if legal else inventory

    def caveat(self, job: Mapping[str, Any]) -> str:
        seats = [seat for player in job["players"] for seat in player.get("seats", [player])]
        sampling = [seat["sampling"] for seat in seats if "sampling" in seat]
        defaults: dict[str, Any] = {setting.name: setting.default for setting in fields(self)} | {"prompts": {}}
        changed = [name for name, value in self.args.items() if name != "difficulty" and value != defaults[name]]
        departures = {
            "difficulty": self.difficulty not in DIFFICULTIES,
            "seeds": job["split"] != "test" or job["episodes"] not in (10, 20) or job["samples_per_task"] > 1,
            "temperature": any(given["temperature"] != self.temperature for given in sampling),
            "reply length": any(given["max_new_tokens"] not in (None, self.message_tokens) for given in sampling),
        }
        changed += [name for name, departs in departures.items() if departs]
        if changed:
            return f"Unofficial: this differs from ALEM's protocol in its {', '.join(changed)}."
        return (
            "ALEM's protocol on alem-env 0.2.2, with our wording of the reply format. "
            "The published scores used 0.1.0, where non-specialists succeed less on Easy and Medium."
        )

    def _observations(self, frames: Mapping[int, Frame], latest: bool) -> str:
        parts = []
        for seat, frame in frames.items():
            surroundings, inventory = self.observation(frame, seat)
            if self.twin:
                parts.append(f"## Agent {seat}")
            if frame.feedback.action == UNREAD:
                parts.append(self.say("unread"))
            parts += [surroundings, inventory] if latest else [surroundings]
        return "\n\n".join(parts)

    def _rules(self, seat: int, level: int) -> str:
        rules = upstream.module("llm.alem_language_wrapper").get_instruction_prompt(
            coordination_enabled=True,
            num_agents=upstream.AGENTS,
            agent_id=None if self.twin else seat,
            role=None if self.twin else ROLES[seat],
            include_all_actions=False,
            progressive_disclosure=True,
            current_level=level,
            prompt_mode="specific_collaborative",
        )
        form = [
            self.say("reasoning" if self.reasoning else "no_reasoning"),
            self.say("solo" if self.twin else "action"),
        ]
        if self.messages and not self.twin:
            form.append(self.say("messages", characters=MESSAGE_CHARACTERS))
        if self.scratchpad:
            form.append(self.say("scratchpad", characters=SCRATCHPAD_CHARACTERS))
        return f"{rules}\n\n{' '.join(form)}"
