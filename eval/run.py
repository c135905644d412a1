"""Runs a study of eval/studies, keeps its results in eval/results, and prints its tables as docs/results.md has them.

A study is a YAML file:

    seeds: [42, 43]               # a run or a row whose name has $seed stands for one with each
    keep_episodes: false          # keep only scores, as where episodes would quote a dataset
    runs:                         # `collabtrain` commands; @NAME is a run's folder, of any study
      maze-$seed: train maze --seed $seed
      maze-muted: eval @maze-42 --settings muted
    tables:                       # only the runs that a row names are kept
      - columns: [solo, team, silent, lead, reached, minutes]
        rows:
          Before: maze-42 base    # a run and its stage, by default `final`
          Seed $seed: maze-$seed
          Mean: maze-$seed        # over the seeds
      - columns: [team, silent, wins]
        metric: coordination      # in place of the game's own; it needs the episodes
        floors: {talk: mute}      # the run `talk` takes the team of the run `mute` as its floor
        rows: ...

A finished run is not repeated, and a stopped one goes on. To take in a run that was made by hand, put it in the folder
of runs under its name, and its commit in NAME.commit beside it.
"""

import argparse
import gzip
import json
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from string import Template
from typing import Any

import numpy as np
import yaml

from collabtrain import Episode, UsageError, clear_errors, load_game, read_episodes
from collabtrain.episode import episode_lines
from collabtrain.evaluation.intervals import reached_share, runs_interval, runs_reached_share_interval
from collabtrain.evaluation.results import by_setting, summarise
from collabtrain.evaluation.statistics import as_estimate, by_task, estimate, paired, reached, show
from collabtrain.records.files import read_json, write_json

ROOT = Path(__file__).resolve().parents[1]
STUDIES = ROOT / "eval" / "studies"
RESULTS = ROOT / "eval" / "results"
REFERENCE = re.compile(r"^@([\w.-]+)")
HEADINGS = {"silent": "Floor", "lead": "Team − floor"}
SETTINGS = ("solo", "team", "silent")
RUN_FACTS = ("seed", "adapter_step", "seconds", "threads", "peak_memory_gb")
TEST_FACTS = ("game", "level", "game_args", "split", "episodes", "players", "versions", "hardware")
FIGURES = ("metric", "score_range", "floor", "scores", "gap", "lead")

Study = dict[str, Any]


def read_studies() -> dict[str, Study]:
    return {path.stem: yaml.safe_load(path.read_text()) for path in sorted(STUDIES.glob("*.yaml"))}


def for_each_seed(study: Study, entries: dict[str, str]) -> dict[str, str]:
    expanded = {}
    for name, text in entries.items():
        if "$seed" not in name:
            expanded[name] = text
            continue
        for seed in map(str, study["seeds"]):
            expanded[name.replace("$seed", seed)] = text.replace("$seed", seed)
    return expanded


def commands_of(studies: dict[str, Study]) -> dict[str, list[str]]:
    """The words of every run, by its name."""
    commands = {}
    for study in studies.values():
        commands |= {name: shlex.split(text) for name, text in for_each_seed(study, study["runs"]).items()}
    return commands


def rows_of(study: Study, table: dict[str, Any]) -> list[tuple[str, list[str], str]]:
    """Each row's label, its runs and their stage."""
    rows = []
    for label, text in for_each_seed(study, table["rows"]).items():
        run, _, stage = text.partition(" ")
        rows.append((label, list(for_each_seed(study, {run: ""})), stage or "final"))
    return rows


def shown_runs(study: Study) -> list[str]:
    names = [name for table in study["tables"] for _, runs, _ in rows_of(study, table) for name in runs]
    names += [name for table in study["tables"] for name in table.get("floors", {}).values()]
    return list(dict.fromkeys(names))


def current_commit() -> str:
    def git(*words: str) -> str:
        return subprocess.check_output(["git", *words], cwd=ROOT, text=True).strip()

    if not (ROOT / ".git").exists():  # an unpacked archive
        return "unknown"
    changed = git("status", "--porcelain", "collabtrain", "envs", "recipes")
    return git("rev-parse", "--short=7", "HEAD") + ("-dirty" if changed else "")


@dataclass(frozen=True)
class Runs:
    """The folder of runs, with a subfolder for each."""

    folder: Path
    commands: dict[str, list[str]]
    inputs: dict[str, str]

    def outcome(self, name: str) -> Path:
        """The file that a run writes last."""
        return self.folder / name / ("summary.json" if self.commands[name][0] == "train" else "results.json")

    def commit_file(self, name: str) -> Path:
        return self.folder / f"{name}.commit"

    def plan(self, name: str) -> dict[str, list[str]]:
        """The commands that are still due for a run, those of the runs that it needs first."""
        if self.outcome(name).exists():
            if not self.commit_file(name).exists():
                raise UsageError(f"{name} was made by hand. Write the commit that made it to {self.commit_file(name)}.")
            return {}
        due = {}
        words = []
        for word in self.commands[name]:
            if needed := REFERENCE.match(word):
                due |= self.plan(needed[1])
                words.append(str(self.folder / word[1:]))
                continue
            try:
                words.append(Template(word).substitute(self.inputs))
            except KeyError as error:
                raise UsageError(f"{name} needs --input {error.args[0]}=VALUE. Its study says what that is.") from None
        if words[0] == "train":
            words += ["--resume_from_checkpoint", "auto"]
        return due | {name: [*words, "--output_dir", str(self.folder / name)]}

    def make(self, name: str, words: list[str]) -> None:
        print(shlex.join(words), file=sys.stderr)
        self.folder.mkdir(parents=True, exist_ok=True)
        commits = [current_commit()]
        if (self.folder / name).exists() and self.commit_file(name).exists():  # it goes on, perhaps with other code
            commits = self.commit_file(name).read_text().strip().split(", ") + commits
        self.commit_file(name).write_text(", ".join(dict.fromkeys(commits)))
        if subprocess.run([sys.executable, "-m", "collabtrain", *words], cwd=ROOT, stdout=sys.stderr).returncode:
            raise UsageError(f"The run {name} stopped. The same command goes on from there.")

    def keep(self, name: str, with_episodes: bool) -> None:
        text = self.outcome(name).read_text().replace(str(self.folder), "runs")
        for value in self.inputs.values():
            if Path(value).is_file():
                text = text.replace(value, Path(value).name)
        episodes = read_episodes(self.folder / name / "episodes.jsonl")
        keep(name, self.commit_file(name).read_text().strip(), json.loads(text), episodes, with_episodes)


def keep(name: str, commit: str, outcome: dict[str, Any], episodes: list[Episode], with_episodes: bool) -> None:
    """An evaluation is kept as a run whose only stage is `final`."""
    if "stages" not in outcome:
        outcome = outcome | {"stages": {"final": outcome}}
        episodes = [replace(episode, setting=f"final/{episode.setting}") for episode in episodes]
    stages = {}
    for stage, results in outcome["stages"].items():
        played = episodes_of_stage(episodes, stage)
        if with_episodes:  # a run that was taken in may have older intervals
            results = results | summarise(load_game(results["game"], results["level"], **results["game_args"]), played)
        stages[stage] = {key: results[key] for key in TEST_FACTS + FIGURES}
        if not with_episodes:
            stages[stage]["by_task"] = scores_by_task(played, results["metric"])
    facts = {key: outcome[key] for key in RUN_FACTS if key in outcome}
    write_json(RESULTS / f"{name}.json", {"commit": commit, **facts, "stages": stages})
    if with_episodes:
        lines = episode_lines([replace(episode, players=()) for episode in episodes])
        (RESULTS / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))


def episodes_of_stage(episodes: list[Episode], stage: str) -> list[Episode]:
    played = [episode for episode in episodes if episode.setting.startswith(f"{stage}/")]
    return [replace(episode, setting=episode.setting.removeprefix(f"{stage}/")) for episode in played]


def scores_by_task(episodes: list[Episode], metric: str) -> dict[str, list[float]]:
    """Of each setting, in the order of the tasks' ids."""
    played = by_setting(episodes)
    scores = paired(*(by_task(each, metric) for each in played.values()))
    return dict(zip(played, scores.round(4).tolist(), strict=True))


def stored_scores(run: str, stage: str, table: dict[str, Any]) -> dict[str, list[float]]:
    results = read_json(RESULTS / f"{run}.json")["stages"][stage]
    if "by_task" in results:
        return results["by_task"]
    episodes = episodes_of_stage(read_episodes(RESULTS / f"{run}.jsonl.gz"), stage)
    if floor := table.get("floors", {}).get(run):
        teams = by_setting(episodes_of_stage(read_episodes(RESULTS / f"{floor}.jsonl.gz"), "final"))["team"]
        episodes = [episode for episode in episodes if episode.setting != "silent"]
        episodes += [replace(episode, setting="silent") for episode in teams]
    return scores_by_task(episodes, table.get("metric", results["metric"]))


def cell(runs: list[str], stage: str, column: str, table: dict[str, Any]) -> str:
    """The figure of one run, or the mean of several with an interval over both runs and tasks."""
    stored = [read_json(RESULTS / f"{run}.json") for run in runs]
    results = stored[0]["stages"][stage]
    if column == "minutes":
        return f"{fmean(run['seconds'] for run in stored) / 60:.1f}"
    if column == "gigabytes":
        return f"{max(run['peak_memory_gb'] for run in stored):.1f}"
    if column == "seeds":
        return str(len(runs))
    if column == "tasks":
        return str(results["episodes"])
    if column.endswith("_before"):
        return cell(runs, "base", column.removesuffix("_before"), table)
    if len(runs) == 1 and column != "reached" and "metric" not in table:
        return show((results["scores"] | {"gap": results["gap"], "lead": results["lead"]})[column])

    by_run = [stored_scores(run, stage, table) for run in runs]

    def scores(setting: str) -> np.ndarray:
        return np.array([run[setting] for run in by_run])  # by run and task

    worst, best = bounds = tuple(results["score_range"])
    if column == "reached":
        three = np.array([scores(setting) for setting in SETTINGS])
        if len(runs) == 1:
            return show(reached(*(dict(enumerate(row)) for row in three[:, 0]), bounds)[0])
        return show(as_estimate(reached_share(*three.mean(-1)).mean(), runs_reached_share_interval(three, bounds)))
    if column == "wins":  # of the tasks on which team and floor differ
        leads = (scores("team") - scores("silent"))[0]
        wins = dict(enumerate((leads[leads != 0] > 0).astype(float)))
        return f"{sum(wins.values()):.0f} of {len(wins)}: {show(estimate(wins, (0.0, 1.0)))}"
    if column == "lead":
        values, bounds = scores("team") - scores("silent"), (worst - best, best - worst)
    else:
        values = scores(column)
    if len(runs) == 1:
        return show(estimate(dict(enumerate(values[0])), bounds))
    return show(as_estimate(values.mean(1).mean(), runs_interval(values, bounds)))


def tables(study: Study) -> list[str]:
    """In Markdown, each row with the commits that it is from."""
    texts = []
    for table in study["tables"]:
        headings = [HEADINGS.get(column, column.capitalize().replace("_", " ")) for column in table["columns"]]
        lines = [f"| | {' | '.join(headings)} | Commit |", "|---" * (len(headings) + 2) + "|"]
        for label, runs, stage in rows_of(study, table):
            cells = [cell(runs, stage, column, table).replace("-", "−") for column in table["columns"]]
            commits = dict.fromkeys(read_json(RESULTS / f"{run}.json")["commit"] for run in runs)
            lines.append(f"| {label} | {' | '.join(cells)} | {', '.join(commits)} |")
        texts.append("\n".join(lines))
    return texts


def main(argv: list[str]) -> None:
    studies = read_studies()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--runs", type=Path, default=Path("runs"), metavar="FOLDER", help="default: runs")
    parser.add_argument("--input", nargs="+", default=[], metavar="NAME=VALUE", help="what a study calls $NAME")
    parser.add_argument("--stored", action="store_true", help="run nothing, and print the tables of the kept results")
    flags = parser.parse_args(argv)
    study = studies[flags.study]
    if not flags.stored:
        inputs = {}
        for entry in flags.input:
            name, _, value = entry.partition("=")
            if value:
                inputs[name] = str(Path(value).resolve()) if Path(value).is_file() else value
        runs = Runs(flags.runs.resolve(), commands_of(studies), inputs)
        due = {}
        for name in shown_runs(study):
            due |= runs.plan(name)
        for name, words in due.items():
            runs.make(name, words)
        for name in shown_runs(study):
            runs.keep(name, study.get("keep_episodes", True))
    print("\n\n".join(tables(study)))


if __name__ == "__main__":
    with clear_errors():
        main(sys.argv[1:])
