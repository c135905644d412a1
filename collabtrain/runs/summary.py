"""Writing up a finished run, and showing it."""

import shlex
import textwrap
from dataclasses import replace
from pathlib import Path

import torch

from collabtrain.episode import episode_lines, read_episodes
from collabtrain.evaluation.lineups import floor_of
from collabtrain.evaluation.results import by_setting, scores_of
from collabtrain.evaluation.statistics import difference, gap_closed, reached
from collabtrain.evaluation.store import EPISODES, SUMMARY
from collabtrain.evaluation.team_loading import training_record
from collabtrain.games.registry import CODE
from collabtrain.players.spending import total
from collabtrain.records import Results, Summary
from collabtrain.records.files import FORMAT, write_json, write_text
from collabtrain.report.card import team_call, write_card
from collabtrain.report.display import show_dialogues, show_summary
from collabtrain.report.page import REPORT, write_report
from collabtrain.report.plots import learning_curve
from collabtrain.runs.callback import validation_curve
from collabtrain.runs.probe import peak_memory_gb
from collabtrain.runs.trackers import log_tests
from collabtrain.terminal import duration, say
from collabtrain.training.config import recorded_job
from collabtrain.training.trainer import CollabTrainer


def write_summary(trainer: CollabTrainer, stages: dict[str, list[Results]], adapter_step: int, seconds: float) -> None:
    """`stages` has the results of each game of the mix."""
    folder = Path(trainer.args.output_dir)
    played = {stage: read_episodes(folder / "tests" / stage / EPISODES) for stage in stages}
    solo_before, team_before, solo_after, team_after = (
        scores_of(stages[stage][0], played[stage], setting)
        for stage in list(stages)[-2:]
        for setting in ("solo", "team")
    )
    bounds = stages["final"][0].get("score_range")
    closed, reason = gap_closed(solo_before, team_before, solo_after, team_after, bounds)
    floor = scores_of(stages["final"][0], played["final"], "silent")
    share, share_reason = reached(solo_after, team_after, floor, bounds)
    summary: Summary = {
        "format": FORMAT,
        "stages": {stage: results[0] for stage, results in stages.items()},
        "mix": {
            entry.label: {"weight": entry.weight, "stages": {stage: games[number] for stage, games in stages.items()}}
            for number, entry in enumerate(trainer.mix)
            if number
        },
        "gap_closed": closed,
        "gap_closed_reason": reason,
        "reached": share,
        "reached_reason": share_reason,
        "team_gain": difference(team_after, team_before, bounds),
        "solo_gain": difference(solo_after, solo_before, bounds),
        "warm_start": trainer.taught,
        "gap_origin": trainer.supervision.gap_origin,
        "curve": validation_curve(trainer.state.log_history),
        "adapter_step": adapter_step,
        "algo": trainer.args.algo,
        "seed": trainer.args.seed,
        "seconds": seconds,
        "threads": torch.get_num_threads(),
        "peak_memory_gb": peak_memory_gb(),
        "hardware_changes": recorded_job(folder).get("hardware_changes", []),
    }
    if usage := total(trainer.meter.usage, *(results.get("api_usage") for results in stages["final"])):
        summary["api_usage"] = usage
    labelled = [
        replace(episode, setting=f"{stage}/{episode.setting}", id=f"{stage}/{episode.id}")
        for stage, episodes in played.items()
        for episode in episodes
    ]
    write_text(folder / EPISODES, episode_lines(labelled))
    adapter = folder / "adapter"
    write_card(adapter, training_record(str(adapter)), trainer.model.config.name_or_path, summary)
    write_json(folder / SUMMARY, dict(summary))
    log_tests(trainer, summary, by_setting(played["final"])["team"])


def present(trainer: CollabTrainer, summary: Summary) -> None:
    folder = Path(trainer.args.output_dir)
    game = trainer.game
    say()
    show_summary(summary)
    team = by_setting(read_episodes(folder / EPISODES))["final/team"]
    say("\nThe first two test episodes of the trained team:")
    show_dialogues(team[:2], game.metric)
    say(f"\nDone in {duration(summary['seconds'])}.")
    say(f"Adapter, from step {summary['adapter_step']}: {folder / 'adapter'}")
    if summary["curve"]:
        curve = learning_curve(summary["curve"], game.metric, floor_of(game), summary["warm_start"])
        (folder / "curve.png").write_bytes(curve)
        say(f"Learning curve: {folder / 'curve.png'}")
    write_report([folder], folder / REPORT, [game])
    say(f"Report: {folder / REPORT}")
    if (folder / "adapter").is_dir() and (call := team_call(str(folder), training_record(str(folder)))):
        say("Use the team:\n" + textwrap.indent(call, "  "))
    if not game.informants or summary["stages"]["final"]["losses"]:
        return
    say("Next, check that talking did it:")
    command = ["collabtrain", "eval", str(folder), "--settings", "muted,swapped"]
    for name in CODE if game.is_program else ():
        command += [f"--{name}", game.args[name]] if game.args[name] else []
    if trainer.args.fixed_seats:
        command += ["--fixed_seats", *trainer.args.fixed_seats]
    say("  " + shlex.join([*command, "--output_dir", f"{folder}-eval"]))
