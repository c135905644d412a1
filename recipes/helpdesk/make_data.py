"""Writes customers.db and tickets.csv. Each invented customer has one ticket, so no test customer is trained on."""

import csv
import itertools
import random
import sqlite3
from contextlib import closing
from pathlib import Path

FIRST = "Ada Ben Cora Dev Elsa Finn Gina Hugo Iris Jon Kira Leo Mira Nils Omar Pia Raj Sara Tom Uma Vera Will Yara Zoe"
LAST = (
    "Adams Berg Costa Diaz Evans Fox Green Haas Ito Jones Khan Lund Meyer Novak Okafor Park Quinn Rossi Silva Tan "
    "Ueda Vogel Weber Young Zhang Moreau Singh Kowalski Murphy Nilsen"
)
FIELDS = {
    "item": "lamp kettle chair desk mirror rug clock blanket toaster vase pillow shelf heater fan radio camera",
    "city": "Lyon Oslo Porto Leeds Milan Ghent Basel Cork Graz Malaga Bergen Turin Bremen Riga Zagreb Dublin",
    "courier": "Swift Falcon Arrow Comet Pelican Rocket Zephyr Atlas Beacon Orbit Summit Harbor",
    "day": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
}
QUESTIONS = {
    "item": ["Which item did I order?", "What item is in my parcel?"],
    "city": ["Which city is my order going to?", "What city will you ship to?"],
    "courier": ["Which courier has my parcel?", "Who is the courier for my order?"],
    "day": ["On which day will it arrive?", "What day is my delivery?"],
}
OPENINGS = ["Hello, this is {}.", "My name is {}.", "Hi, {} here."]


def main() -> None:
    rng = random.Random(0)
    folder = Path(__file__).parent
    names = [f"{first} {last}" for first, last in itertools.product(FIRST.split(), LAST.split())]
    customers = [{"name": name} | {field: rng.choice(text.split()) for field, text in FIELDS.items()} for name in names]
    (folder / "customers.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(folder / "customers.db")) as database, database:
        database.execute("CREATE TABLE customers (name TEXT, item TEXT, city TEXT, courier TEXT, day TEXT)")
        database.executemany("INSERT INTO customers VALUES (:name, :item, :city, :courier, :day)", customers)
    with (folder / "tickets.csv").open("w", newline="") as file:
        tickets = csv.writer(file, lineterminator="\n")
        tickets.writerow(["ticket", "answer"])
        for customer in customers:
            field = rng.choice(list(FIELDS))
            opening = rng.choice(OPENINGS).format(customer["name"])
            tickets.writerow([f"{opening} {rng.choice(QUESTIONS[field])}", customer[field]])


if __name__ == "__main__":
    main()
