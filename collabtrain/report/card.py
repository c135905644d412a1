"""The card in an adapter's folder, and what it shares with a published one."""

import keyword
from pathlib import Path
from typing import Any

from huggingface_hub import CardData, ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from collabtrain.evaluation.team_loading import intake_of, seats_argument, seats_to_fill
from collabtrain.games.intake import Intake
from collabtrain.records import Results, Summary, TrainedWith
from collabtrain.records.files import write_text
from collabtrain.report import notes, tables
from collabtrain.report.markup import as_markdown, markdown_text
from collabtrain.terminal import plain

CARD = "README.md"
TAGS = ["collabtrain", "multi-agent", "collaboration"]
_OURS = "<!-- collabtrain writes this card anew with the adapter. Remove this line to keep your edits. -->"

_GIVEN_AGAIN = {"prompts": "prompts={...}", "program": 'program="MODULE:FUNCTION"'}


def write_card(folder: Path, trained: TrainedWith, base: str, summary: Summary | None = None) -> None:
    """`summary` is that of the run whose final test these weights took. A card of the user's own is left alone."""
    path = folder / CARD
    if path.exists() and _OURS.encode() not in path.read_bytes():
        return
    metadata = ModelCardData(base_model=base or None, library_name="peft", tags=[*TAGS, "lora"])
    source = str(folder) if summary else "."  # a checkpoint is written elsewhere, and then moved
    text = render(
        "collabtrain.report",
        "adapter_card.md",
        metadata,
        mark=Markup(_OURS),
        base=base,
        trained=trained,
        origin=notes.origin_note(trained.get("gap_origin")),
        scores=summary and scores(summary["stages"]["final"], summary),
        source=source,
        call=team_call(source, trained),
    )
    write_text(path, text)


def render(package: str, template: str, metadata: CardData, **values: Any) -> str:
    """A card in which every value stays text."""
    loader = PackageLoader(package, ".")
    cards = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, finalize=_as_text, trim_blocks=True)
    # Inside a fenced block nothing is markup, so only a fence could break out.
    cards.filters["code"] = lambda text: Markup(plain(text).replace("`", "\\u0060"))
    cards.filters["literal"] = lambda value: cards.filters["code"](repr(value))
    return f"---\n{metadata.to_yaml()}\n---\n\n{cards.get_template(template).render(values)}\n"


def _as_text(value: object) -> object:
    """Autoescaping deals with HTML, and this with Markdown."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return markdown_text(value)


def scores(final: Results, summary: Summary | None) -> Markup:
    """The tables of a run or else of an evaluation, with the notes under the last."""
    if summary:
        shown = tables.run_tables(summary)
        sentences = notes.run_notes(summary)
    else:
        shown = [tables.settings(final)]
        sentences = notes.evaluation_notes(final)
    team = final["settings"]["team"]
    if len(set(team)) > 1:
        sentences.append(f"The team's seats: {', '.join(team)}.")
    return Markup("\n\n".join([*map(as_markdown, shown[:-1]), as_markdown(shown[-1], sentences)]))


def known_intake(trained: TrainedWith) -> Intake | None:
    """None unless the record tells which columns these weights take."""
    try:
        intake = intake_of(trained)
    except Exception:  # a user's module may be gone, or read a file that is
        return None
    return intake if intake and set(intake.withheld) <= {"prompts", "program"} else None


def team_call(source: str, trained: TrainedWith) -> str | None:
    """Python that loads the team and calls it by its own columns. None if it takes no rows."""
    intake = known_intake(trained)
    if intake is None:
        return None
    loading = [repr(source), *(_GIVEN_AGAIN[setting] for setting in intake.withheld)]
    if players := seats_to_fill(trained):
        loading.append(f"fixed_seats={seats_argument(players)}")
    row = {column: ["...", "..."] if isinstance(cell, list) else "..." for column, cell in intake.example.items()}
    if not row:  # only a program knows its columns
        arguments = "row"
    elif all(column.isascii() and column.isidentifier() and not keyword.iskeyword(column) for column in row):
        arguments = ", ".join(f"{column}={cell!r}" for column, cell in row.items())
    else:
        arguments = repr(row)
    lines = [
        "from collabtrain import load_team",
        f"team = load_team({', '.join(loading)})",
        f"result = team({arguments})",
        "print(result.answer, result.messages)",
    ]
    return "\n".join(lines)
