"""Small datasets, and a pair that plays them well."""

import csv
import json
import re
from pathlib import Path

from collabtrain import load_game

FERRIES = str(Path(__file__).parents[2] / "recipes" / "data" / "ferries.csv")
ROWS = [
    {"question": f"What is code {number}?", "context": f"Code {number} is w{number}.", "answer": f"w{number}"}
    for number in range(40)
]


def write(path, rows=ROWS, **options):
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        elif path.suffix == ".json":
            json.dump(rows, file, indent=1)
        else:
            writer = csv.DictWriter(file, list(rows[0]), **{"lineterminator": "\n"} | options)
            writer.writeheader()
            writer.writerows(rows)
    return str(path)


def game_on(path, rows=ROWS, **settings):
    return load_game("dataset", dataset_name=write(path, rows), **settings)


def rows_of(game, split=None):
    stock = game.env.stock
    return [stock.row(int(key)) for key in (stock.keys[stock.by_split[split]] if split else stock.keys)]


def told(request):
    return "\n".join(message["content"] for message in request.chat)


def ask_and_tell(request):
    """Repeats the question, and gives a code only if it has both read the question and been told the code."""
    asked = re.search(r"What is code (\d+)\?", told(request))
    if asked and f"is w{asked[1]}." in told(request):
        return f"The answer is w{asked[1]}."
    return asked[0] if asked else "Which code?"
