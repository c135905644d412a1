"""The sentences that stand beside the tables, in the terminal, the report and the cards."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from collabtrain.episode import is_of_program
from collabtrain.evaluation.failures import EXAMPLES, much_unread, unscored_in
from collabtrain.evaluation.finished import Finished, origin_of, tests_of
from collabtrain.evaluation.lineups import NO_TALK_FLOOR, PROGRAM_FLOOR
from collabtrain.evaluation.statistics import show
from collabtrain.records import Aggregate, AggregateFigure, Curve, CurvePoint, GapOrigin, Results, Summary
from collabtrain.report import cells

LOST = (
    "A lost episode has no score. Means and intervals leave it out, which can bias them, so the bounds beside a "
    "figure give its mean with every lost episode at the worst score and at the best."
)
CUT = (
    "A message that is cut off reached the token limit and counts as invalid, so the score measures that limit too. "
    "Raise it to see how much."
)
OVERFLOWED = (
    "Some prompts did not fit the model's context (the ending `truncated`), so their episodes are lost, and count "
    "towards no gap or lead. Give the model a longer context, or lower --max_new_tokens."
)
NO_TALK = f"The {NO_TALK_FLOOR} is the team's own players, with every message withheld from the other seats."
_FLOORS = {
    NO_TALK_FLOOR: NO_TALK,
    PROGRAM_FLOOR: f"The {PROGRAM_FLOOR} is the program with every agent muted but the one that spoke last.",
}
_ORIGINS = {
    "pretrained": "had no warm start",
    "solo_taught": "was shown solo play only",
    "demonstrated": "was shown team play",
}
_WORDINGS = {
    "full": "The prompts were the level's full wording, which gives the rules.",
    "terse": "The prompts were the level's terse wording, which is meant for a model that was trained on it.",
}
OVER_SEEDS = "A group's figure is the mean over its seeds, with a 95% interval that covers both seeds and tasks."
ONE_SEED = "With one run, the intervals cover the choice of tasks, and not the spread between seeds."
_BEAT_START = "step of reinforcement learning beat its start on validation without a clear fall in solo play"
_BOOTSTRAP = (
    "An earlier release made these intervals by the bootstrap, which is too narrow near the ends of the range, and "
    "did not count the messages that were cut off."
)


def setting_label(setting: str, floor: str) -> str:
    """A table's name for a setting. It says which floor `silent` is, unless that is plainly the silent script."""
    return f"{setting} ({floor})" if setting.endswith("silent") and floor != "silent floor" else setting


def floor_note(record: Results | Curve | Aggregate) -> str | None:
    """Explains a floor that is no script."""
    measured = "silent" not in cast(Results, record).get("unmeasured", {})
    return _FLOORS.get(record["floor"]) if measured else None


def origin_note(origin: GapOrigin | None) -> str | None:
    """`gap_origin` as a sentence."""
    if origin not in _ORIGINS:
        return None
    return f"Origin of the gap: {origin}. The policy that reinforcement learning began with {_ORIGINS[origin]}."


def evaluation_notes(results: Results) -> list[str]:
    """What goes with an evaluation's table."""
    notes: list[str | None] = [
        f"Gap (solo - team): {cells.gap_cell(results)}",
        f"Lead (team - {results['floor']}): {cells.lead_cell(results)}",
        *unmeasured_notes(results),
        floor_note(results),
        _WORDINGS.get(results["wording"] or ""),
        results["referee"] and f"{results['referee']} restated the messages that the rules could not read.",
    ]
    for setting, loss in results["losses"].items():
        if "_" not in setting:
            cell = cells.difference_cell(loss, (results, "team"), (results, setting))
            notes.append(f"Loss with the less needed seat {setting}: {cell}")
    for name, score in results["details"]["team"]["other_scores"].items():
        notes.append(f"The team's {name}: {show(score)}")
    for player in results["players"]:
        notes += [player.get("warm_start"), origin_note(origin_of(player))]
    notes += [results["caveat"], training_tasks_note(results), *_cautions([results]), *unread_notes(results)]
    notes.append(usage_note(results))
    if is_of_program(results["game_args"]):
        return _distinct([*notes, *program_notes(results)])
    lost = sum(details["lost"] - details["overflowed"] for details in results["details"].values())
    if lost and "regraded_by" in results:
        notes.append(f"{lost} episodes were lost. Run the first evaluation's command, then this one, to retry them.")
    elif lost:
        notes.append(f"{lost} episodes were lost to an endpoint. Run the same command to retry them.")
    if ungraded := sum(details["ungraded"] for details in results["details"].values()):
        notes.append(f"The grader failed on {ungraded} episodes, shown as lost. `collabtrain regrade` tries another.")
    return _distinct(notes)


def usage_note(record: Results | Summary) -> str | None:
    """What was spent on endpoints."""
    if not (usage := record.get("api_usage")):
        return None
    tokens = f"{usage['input_tokens']:,} input and {usage['output_tokens']:,} output tokens"
    return f"Endpoints answered {usage['requests']:,} requests, with {tokens}."


def program_notes(results: Results) -> list[str]:
    """Whom a program called, and how it failed."""
    notes = []
    if agents := results["details"]["team"].get("agents"):
        notes.append(f"Replies in an episode: {', '.join(f'{name} {count:.3g}' for name, count in agents.items())}.")
        if len(agents) == 1:
            notes.append("Every call names one agent, so the floor mutes nobody. Give each agent a model= of its own.")
    for setting, details in results["details"].items():
        if faults := details.get("faults"):
            share = f"{faults} of {details['scored']} scored episodes"
            notes.append(f"In {setting}, the program failed after a reply in {share}. They have the worst score.")
        if errors := details.get("errors"):
            notes.append(f"In {setting}: {errors[0]} episodes.jsonl has each fault's traceback, under `error`.")
        if details["ungraded"]:
            notes.append(f"In {setting}, the judge gave no score to {details['ungraded']} episodes, shown as lost.")
    return notes


def unmeasured_notes(record: Results | Curve) -> list[str]:
    """Why some settings have no score."""
    settings = defaultdict(list)
    for setting, reason in record["unmeasured"].items():
        settings[reason].append(setting)
    return [f"No score for {', '.join(names)}: {reason}." for reason, names in settings.items()]


def training_tasks_note(results: Results) -> str | None:
    """Says so if any of the tasks are not held out."""
    if results["split"] == "train":
        return "These are training tasks, for --warm_start_episodes. Their scores are not held-out figures."
    if count := results["training_tasks"]:
        return (
            f"{count} of the {results['episodes']} tasks belong to the training split. "
            "They are not held out from a model that was trained on this game."
        )
    return None


def unread_notes(results: Results, stage: str = "") -> list[str]:
    """Where many messages were unread: that the score reflects format, and some of those messages."""
    if not (rates := much_unread(results)):
        return []
    shares = ", ".join(f"{cells.percent(rate)} in {setting}" for setting, rate in rates.items())
    by_setting = [results["details"][setting]["unread_examples"] for setting in rates]
    examples = _distinct(itertools.chain(*itertools.zip_longest(*by_setting)))[:EXAMPLES]
    whose = f"the {stage} stage's" if stage else "the"
    return [
        f"The referee could not read many of {whose} messages ({shares}), so the score reflects format besides play.",
        *(f'Unread: "{example}"' for example in examples),
    ]


def run_notes(summary: Summary) -> list[str]:
    """What goes with a run's tables."""
    start, final = list(summary["stages"].values())[-2:]
    team_gain = cells.difference_cell(summary["team_gain"], (final, "team"), (start, "team"))
    solo_gain = cells.difference_cell(summary["solo_gain"], (final, "solo"), (start, "solo"))
    closed = show(summary["gap_closed"]) if summary["gap_closed"] else f"none, as {summary['gap_closed_reason']}"
    if any(unscored_in(results, setting) for results in (start, final) for setting in ("solo", "team")):
        closed += " (without the tasks that were lost)"
    reached = show(summary["reached"]) if summary["reached"] else f"none, as {summary['reached_reason']}"
    if any(unscored_in(final, setting) for setting in ("solo", "team", "silent")):
        reached += " (without the tasks that were lost)"
    since = "warm start" if "warm_start" in summary["stages"] else "start"
    notes: list[str | None] = [
        f"Since the {since}: team gain {team_gain}, solo gain {solo_gain}.",
        f"Share of the gap closed: {closed}. Remaining gap: {cells.gap_cell(final)}.",
        f"Share of the solo score reached, (team - floor) / (solo - floor): {reached}.",
    ]
    if summary["adapter_step"] == 0:
        notes.append(f"No {_BEAT_START}, so the adapter is step 0's.")
    notes += [summary["warm_start"], origin_note(summary["gap_origin"]), final["caveat"]]
    notes += [*summary["hardware_changes"], usage_note(summary)]
    if is_of_program(final["game_args"]):
        notes += program_notes(final)
    tests = tests_of(summary)
    for stage, results in summary["stages"].items():
        notes += unread_notes(results, stage)
    notes += [note for results in tests for note in unmeasured_notes(results)]
    return _distinct([*notes, *map(floor_note, tests), *_cautions(tests)])


def curve_notes(record: Curve) -> list[str]:
    """What goes with a table of checkpoints."""
    notes = [record["warm_start"], origin_note(record["gap_origin"]), floor_note(record), *unmeasured_notes(record)]
    if any(point.get("unscored") for point in record["curve"]):
        notes.append(LOST)
    if any(point.get("cut_rates") for point in record["curve"]):
        notes.append(CUT)
    if record.get("bootstrap"):
        notes.append(_BOOTSTRAP)
    return _distinct(notes)


def curve_warnings(curves: Sequence[Sequence[CurvePoint]]) -> list[str]:
    """For solo and the team: the last step at which any of the curves lost episodes or had messages cut off."""
    notes = []
    for setting in ("solo", "team"):
        if warned := [point for curve in curves for point in curve if cells.point_warning(point, setting)]:
            last = max(warned, key=lambda point: point["step"])
            where = f"At step {last['step']}" if len(curves) == 1 else f"At step {last['step']} of one seed"
            notes.append(f"{where}, {setting}: {cells.point_warning(last, setting)}.")
    return notes


def aggregate_notes(record: Aggregate) -> list[str]:
    """What goes with a table over seeds."""
    notes = [record["warm_start"], origin_note(record["gap_origin"]), floor_note(record)]
    return _distinct([*notes, *record["remarks"]])


def supervision_note(warm_start: str | None, origin: GapOrigin | None) -> str | None:
    """What was supervised in a trained player, for a figure or a table that travels without its report."""
    if origin == "pretrained" and not warm_start:
        return "No supervised training is recorded."
    return warm_start


def seed_notes(runs: Sequence[Finished], figures: Mapping[str, AggregateFigure]) -> list[str]:
    """What a reader must know of figures over these seeds."""
    notes = [ONE_SEED] if len(runs) == 1 else []
    summaries = [run.summary for run in runs if run.summary]
    if unimproved := [summary["seed"] for summary in summaries if summary["adapter_step"] == 0]:
        notes.append(f"With the seeds {unimproved}, no {_BEAT_START}.")
    if any(figure.get("unscored") for figure in figures.values()):
        notes += ["A task that any test lost is left out of all of them.", LOST]
    if any(figure.get("cut_rate") for figure in figures.values()):
        notes.append(CUT)
    return notes


def player_notes(runs: Sequence[Finished]) -> list[str]:
    """What was supervised in these folders, and what their final tests leave out."""
    notes: list[str | None] = []
    for run in runs:
        notes += [supervision_note(run.warm_start, run.gap_origin), origin_note(run.gap_origin)]
        notes += [training_tasks_note(run.final), *unmeasured_notes(run.final)]
    return _distinct(notes)


def _cautions(tests: Sequence[Results]) -> list[str]:
    settings = [details for results in tests for details in results["details"].values()]
    cautions = []
    for key, caution in (("unscored", LOST), ("overflowed", OVERFLOWED), ("cut_rate", CUT)):
        if any(details.get(key) for details in settings):
            cautions.append(caution)
    if any(results.get("bootstrap") for results in tests):
        cautions.append(_BOOTSTRAP)
    return cautions


def _distinct(notes: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(note for note in notes if note))
