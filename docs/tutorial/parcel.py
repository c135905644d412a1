"""Parcel: one seat knows whose parcel it is, and the other where everybody lives."""

from dataclasses import dataclass

from collabtrain import PythonGame, read_choice

PEOPLE = ["Ada", "Ben", "Cleo", "Dev", "Eva", "Finn", "Gus", "Hana"]


@dataclass
class Delivery:
    owner: str
    houses: dict[str, int]
    delivered_to: int | None = None


class Parcel(PythonGame):
    """Seat 0 writes, seat 1 replies, and seat 0 names a house."""

    name = "parcel"
    wording = {"rules": "Deliver the parcel with your partner. The last message must give the number of its house."}
    message_tokens = 16

    def setup(self, rng):
        houses = dict(zip(rng.sample(PEOPLE, 4), rng.sample(range(10, 100), 4), strict=True))
        return Delivery(rng.choice(list(houses)), houses)

    def observe(self, state, seat):
        if seat == 0:
            return f"The parcel is for {state.owner}."
        return " ".join(f"{person} lives at number {house}." for person, house in state.houses.items())

    def referee(self, state, messages):
        if len(messages) < (1 if self.twin else 3):
            return []
        return [read_choice(messages[-1].text, r"\b\d\d\b", lambda number: int(number[0])) or 0]

    def step(self, state, action):
        state.delivered_to = action

    def ended(self, state):
        return state.delivered_to is not None

    def score(self, state):
        return state.delivered_to == state.houses[state.owner]

    def answer_key(self, state, seat, dialogue):
        return f"{state.owner} lives at number {state.houses[state.owner]}." if dialogue or self.twin else None
