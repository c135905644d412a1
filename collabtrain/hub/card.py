"""The cards of a model and of a dataset."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import DatasetCardData, EvalResult, ModelCardData
from markupsafe import Markup

from collabtrain.evaluation.finished import Finished
from collabtrain.evaluation.statistics import show
from collabtrain.evaluation.store import EPISODES
from collabtrain.hub.allowed import is_shipped
from collabtrain.hub.evidence import Adapter
from collabtrain.hub.recipe import Recipe, eval_command, train_command
from collabtrain.hub.usage import first_prompt, public_usage
from collabtrain.models.chat import ChatEncoder
from collabtrain.models.loading import load_tokenizer
from collabtrain.records import Results
from collabtrain.report import cells, notes, tables
from collabtrain.report.card import TAGS, known_intake, render, scores, team_call
from collabtrain.report.markup import as_markdown

_Measured = tuple[str, Results, str]  # a value, and the results and the setting that it comes from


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
    intake = known_intake(trained) if "game" in trained and is_shipped(trained["game"]) else None
    chat = [{"role": "user", "content": "Hello"}]
    if prompt := first_prompt(intake, usage):
        chat = ChatEncoder(load_tokenizer(str(folder))).fitted(prompt)
    return render(
        "collabtrain.hub",
        "model_card.md",
        metadata,
        repo_id=repo_id,
        base=base,
        merged=merged,
        trained=trained,
        hashes=adapter.hashes,
        scores=[scores(outcome.final, outcome.summary) for outcome in evidence],
        measures=Markup(as_markdown(_measures(self_play, every, base["id"]))),
        first=every[0] if every else None,
        eval_command=eval_command(repo_id, self_play[0], trained) if self_play else None,
        train_command=recipe and train_command(trained),
        recipe=recipe,
        origin=notes.origin_note(trained.get("gap_origin")),
        seed=recipe and recipe.config.get("seed", 42),
        chat=json.dumps(chat, indent=4),
        usage=usage,
        call=intake and team_call(repo_id, trained),
        withheld=intake and intake.withheld,
        max_new_tokens=int(trained.get("max_new_tokens", [None])[0] or 64),
    )


def dataset_card(repo_id: str, outcome: Finished, count: int) -> str:
    """`count` is the number of episodes that are published."""
    split = outcome.final["split"].split()[0]
    files = [{"split": split, "path": EPISODES}]
    metadata = DatasetCardData(tags=TAGS, configs=[{"config_name": "default", "data_files": files}])
    values = {"repo_id": repo_id, "count": count, "split": split, "results": outcome.final}
    return render(
        "collabtrain.hub", "dataset_card.md", metadata, scores=scores(outcome.final, outcome.summary), **values
    )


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

    def of_setting(setting: str) -> Iterator[_Measured]:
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
        row("Score with the less needed seat muted", of_setting("muted")),
        row("Score with the less needed seat swapped", of_setting("swapped")),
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
