"""The cards of a model and of a dataset."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import DatasetCardData, EvalResult, ModelCardData
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from collabtrain.evaluation.finished import Finished
from collabtrain.evaluation.statistics import show
from collabtrain.evaluation.store import EPISODES
from collabtrain.hub.evidence import Adapter
from collabtrain.hub.recipe import Recipe, eval_command, train_command
from collabtrain.hub.usage import Usage, public_usage
from collabtrain.models.chat import ChatEncoder
from collabtrain.models.loading import load_tokenizer
from collabtrain.records import Results
from collabtrain.report import cells, notes, tables
from collabtrain.report.markup import as_markdown, markdown_text
from collabtrain.terminal import plain

_Measured = tuple[str, Results, str]  # a value, and the results and the setting that it comes from
TAGS = ["collabtrain", "multi-agent", "collaboration"]


def model_card(
    repo_id: str,
    adapter: Adapter,
    evidence: Sequence[Finished],
    base: Mapping[str, Any],
    recipe: Recipe | None,
    folder: Path,
    merged: bool,
) -> str:
    """`base` has the base model's `id`, `revision` and `licence` metadata, and `folder` the files to be published."""
    every = [outcome.final for outcome in evidence]
    self_play = [results for results in every if len(set(results["settings"]["team"])) == 1]
    metadata = ModelCardData(
        base_model=base["id"],
        library_name="transformers" if merged else "peft",
        pipeline_tag="text-generation",
        tags=[*TAGS, "lora"],
        model_name=repo_id.rpartition("/")[2],
        eval_results=(_eval_results(self_play[0]) or None) if self_play else None,
        **base["licence"],
    )
    trained = adapter.trained
    usage = public_usage(trained)
    return _render(
        "model_card.md",
        metadata,
        repo_id=repo_id,
        base=base,
        merged=merged,
        trained=trained,
        hashes=adapter.hashes,
        scores=list(map(_scores, evidence)),
        measures=Markup(as_markdown(_measures(self_play, every, base["id"]))),
        first=every[0] if every else None,
        eval_command=eval_command(repo_id, self_play[0], trained) if self_play else None,
        train_command=recipe and train_command(trained),
        recipe=recipe,
        origin=notes.origin_note(trained.get("gap_origin")),
        seed=recipe and recipe.config.get("seed", 42),
        chat=json.dumps(_example_chat(usage, folder), indent=4),
        usage=usage,
        blank_views="dataset_name" in trained.get("game_args", {}),
        max_new_tokens=int(trained.get("max_new_tokens", [None])[0] or 64),
    )


def dataset_card(repo_id: str, outcome: Finished, count: int) -> str:
    """`count` is the number of episodes that are published."""
    split = outcome.final["split"].split()[0]
    files = [{"split": split, "path": EPISODES}]
    metadata = DatasetCardData(tags=TAGS, configs=[{"config_name": "default", "data_files": files}])
    values = {"repo_id": repo_id, "count": count, "split": split, "results": outcome.final}
    return _render("dataset_card.md", metadata, scores=_scores(outcome), **values)


def _render(template: str, metadata: ModelCardData | DatasetCardData, **values: Any) -> str:
    loader = PackageLoader("collabtrain.hub", ".")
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


def _scores(outcome: Finished) -> Markup:
    """Its tables, with the notes under the last."""
    if outcome.summary:
        shown = tables.run_tables(outcome.summary)
        sentences = notes.run_notes(outcome.summary)
    else:
        shown = [tables.settings(outcome.final)]
        sentences = notes.evaluation_notes(outcome.final)
    team = outcome.final["settings"]["team"]
    if len(set(team)) > 1:
        sentences.append(f"The team's seats: {', '.join(team)}.")
    return Markup("\n\n".join([*map(as_markdown, shown[:-1]), as_markdown(shown[-1], sentences)]))


def _measures(self_play: Sequence[Results], every: Sequence[Results], base: str) -> tables.Table:
    """Each from the first evaluation that has it, and beside that evaluation's own team and floor."""
    floor = every[0]["floor"] if every else "floor"

    def row(label: str, values: Iterator[_Measured]) -> list[str]:
        value, results, setting = next(values, ("not measured", None, ""))
        if results is None:
            return [label, value, "", "", "", ""]
        where = (
            f"{results['game']}/{results['level']}, {results['episodes']} {results['split']}, seed {results['seed']}"
        )
        other_floor = "" if results["floor"] == floor else results["floor"]
        beside = [
            cells.matrix_cell(results, "team"),
            cells.with_warning(cells.score_cell(results, "silent"), other_floor),
        ]
        return [label, value, cells.cut_cell(results, setting), *beside, where]

    def scores(setting: str) -> Iterator[_Measured]:
        for results in self_play:
            if setting in results["scores"]:
                yield cells.score_cell(results, setting), results, setting

    def with_base(first: bool) -> Iterator[_Measured]:
        for results in every:
            adapter = results["players"][0]["name"]
            lead, others = (adapter, base) if first else (base, adapter)
            for setting, seats in results["settings"].items():
                if re.match("team|cross_", setting) and seats[0] == lead and set(seats[1:]) == {others}:
                    yield cells.score_cell(results, setting), results, setting

    def drift() -> Iterator[_Measured]:
        for results in self_play:
            if kl := results["details"]["team"]["other_scores"].get("kl_from_base"):
                yield show(kl), results, "team"

    def lengths() -> Iterator[_Measured]:
        for results in self_play:
            team = results["details"]["team"]
            if team["messages_per_episode"]:
                yield f"{(team['output_tokens_per_episode'] or 0) / team['messages_per_episode']:.1f}", results, "team"

    rows = [
        row("Score with the less needed seat muted", scores("muted")),
        row("Score with the less needed seat swapped", scores("swapped")),
        row("Score in seat 0, beside the base model", with_base(first=True)),
        row("Score with the base model in seat 0", with_base(first=False)),
        row("KL from the base model, in nats a token", drift()),
        row("Tokens in a message", lengths()),
    ]
    return tables.Table("", ["measure", "value", "cut off", "team", floor, "tasks"], rows)


def _eval_results(results: Results) -> list[EvalResult]:
    return [
        EvalResult(
            task_type="text-generation",
            dataset_type=re.sub(r"[^\w-]+", "-", f"collabtrain-{results['game']}"),
            dataset_name=f"collabtrain {results['game']}",
            dataset_config=results["level"],
            dataset_split=results["split"],
            metric_type=f"{name}_{results['metric']}",
            metric_name=cells.with_warning(f"{label} {results['metric']}", cells.warning_of(results, name)),
            metric_value=round(score["mean"], 4),
        )
        for name, label in (("solo", "solo"), ("team", "team"), ("silent", results["floor"]))
        if (score := results["scores"][name])
    ]


def _example_chat(usage: Usage | None, folder: Path) -> list[dict[str, str]]:
    """The team's first prompt."""
    if usage is None:
        return [{"role": "user", "content": "Hello"}]
    return ChatEncoder(load_tokenizer(str(folder))).fitted(usage.setting.prompt(usage.setting.turns[0][0], ()))
