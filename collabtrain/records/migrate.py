"""All that is known of earlier releases' files. `read_json` passes each through `migrate`; none is changed on disk."""

from typing import Any

Record = dict[str, Any]

# Training settings that are gone, each with the value at which it did nothing.
_REMOVED_SETTINGS: Record = {
    "primer": None,
    "seat_temperatures": [],
    "listener_outcome_weight": 0,
    "listener_cut_penalty": 0,
}
# What to do instead, for a user who still gives one.
REPLACEMENTS = {
    "primer": "Seat the stronger player with --partners, or have a script open with --lead_in.",
    "primer_turns": "It went with --primer. Leave it out.",
    "primer_share": "It went with --primer. Leave it out.",
    "seat_temperatures": "All seats sample at --temperature.",
    "listener_cut_penalty": "Use --credit twin, which charges for a cut message by itself.",
    "listener_outcome_weight": "Pass credit=ListenerCredit(outcome_weight=...) to the trainer.",
}
# The same two, for the settings of a game that reads rows.
_REMOVED_GAME_ARGS: Record = {"holder_key": "answer"}
GAME_REPLACEMENTS = {"holder_key": "Use --credit twin, which finds by itself what a holder should say."}
_REMOVED_REWARD = "collabenvs.maze.rewards:no_pay_for_turning_back"  # of the maze's preset
_NEWER_JOB_KEYS = ("fingerprint", "gap_origin", "quantization", "thinking_switch", "wording")
# Where a run kept its weights at step 0 before it had a folder for them.
FORMER_START = "warm_start/adapter"


def migrate(file_name: str, record: Record) -> Record:
    """A stored record, as this release would have written it, as far as that can be known."""
    if file_name == "job.json" and isinstance(record.get("settings"), dict) and "adapter" in record:
        return with_game_args(_run_job(record))
    record = with_game_args(record)
    if file_name == "collabtrain.json":
        return _trained_with(record)
    if _is_results(record):
        return _results(record)
    if {"stages", "curve"} <= record.keys():
        return _summary(record)
    if {"curve", "metric"} <= record.keys():
        return _curve(record)
    return record


def with_game_args(record: Record) -> Record:
    """A record or an episode, with the settings of its dataset as this release takes them."""
    stored = record.get("game_args")
    if not isinstance(stored, dict) or "dataset_name" not in stored:
        return record
    # No release records a teacher, and a downloaded file must not get one called.
    game_args = {name: value for name, value in stored.items() if name not in (*_REMOVED_GAME_ARGS, "teacher")}
    if str(stored.get("answer")).strip().lower() == "none" and stored.get("answer") and "labelled_by" not in stored:
        game_args["answer"] = [stored["answer"]]  # it was a column's name
    return record | {"game_args": game_args}


def may_be_unrecorded(key: object) -> bool:
    """Whether a stored job may lack this key only because it is older. It is then not compared."""
    return key in _NEWER_JOB_KEYS or str(key).endswith("_digest")


def predates_wordings(evaluation_job: Record) -> bool:
    """Whether it began when the terse wording was the only one. It then goes on in that."""
    return "wording" not in evaluation_job


def _run_job(job: Record) -> Record:
    had_reward = _REMOVED_REWARD in (job.get("reward_addresses") or ())
    job = _without_removed_reward(job) if had_reward else job
    stored = job["settings"]
    settings = {name: value for name, value in stored.items() if name not in REPLACEMENTS}
    if settings.get("warm_start_team_script") == "careless" and not _may_show_scripted_teams(settings):
        del settings["warm_start_team_script"]  # it was the default, also in games that have no such script
    used = [name for name, idle in _REMOVED_SETTINGS.items() if stored.get(name, idle) != idle]
    game_args = job.get("game_args") or {}
    if "dataset_name" in game_args:
        used += [name for name, idle in _REMOVED_GAME_ARGS.items() if game_args.get(name, idle) != idle]
    if had_reward:
        used.append(f"reward_funcs {_REMOVED_REWARD}")
    removed = [*job.get("removed_settings", []), *used]
    return job | {"settings": settings, "removed_settings": list(dict.fromkeys(removed))}


def _without_removed_reward(job: Record) -> Record:
    index = job["reward_addresses"].index(_REMOVED_REWARD)

    def without(entries: list[Any] | None) -> list[Any]:
        return [entry for place, entry in enumerate(entries or ()) if place != index]

    settings = job["settings"] | {"reward_weights": without(job["settings"].get("reward_weights")) or None}
    lists = {key: without(job[key]) for key in ("reward_funcs", "reward_addresses")}
    return {key: value for key, value in job.items() if key != "reward_digest"} | lists | {"settings": settings}


def _may_show_scripted_teams(settings: Record) -> bool:
    if not settings.get("warm_start_steps") or settings.get("warm_start_episodes"):
        return False
    return settings.get("warm_start_solo_share") != 1 or bool(settings.get("warm_start_curriculum"))


def _trained_with(record: Record) -> Record:
    # The first release recorded only a sentence, and its warm starts always showed team play.
    warmed = "imitated" in (record.get("warm_start") or "")
    return {"gap_origin": "demonstrated" if warmed else "pretrained"} | record


def _is_results(record: object) -> bool:
    return isinstance(record, dict) and all(isinstance(record.get(key), dict) for key in ("scores", "details"))


def _results(results: Record) -> Record:
    results = {"referee": None, "wording": None, "unmeasured": {}, "training_tasks": None} | with_game_args(results)
    if "score_range" not in results:
        results |= _bootstrapped(list(results["scores"].values()))
    uncounted = {"cut_rate": None, "unread_rate": None, "failures": None, "overflowed": 0}
    details = {}
    for setting, stored in results["details"].items():
        details[setting] = {**uncounted, "unread_examples": [], **stored}
        if "unscored" not in stored:
            details[setting]["unscored"] = _unscored(stored, results["scores"][setting], results["score_range"])
    return results | {"details": details}


def _bootstrapped(estimates: list[Record | None]) -> Record:
    """The first release knew no score range. It is guessed from the intervals, by the rule of `guessed_range`."""
    ends = [estimate[end] for estimate in estimates if estimate for end in ("low", "high")]
    score_range = [2.0 * min([0, *ends]), 2.0 * max([1, *ends]) - 1]
    return {"score_range": score_range, "bootstrap": True}


def _unscored(details: Record, score: Record | None, score_range: list[float]) -> Record | None:
    count = details["lost"] + details["ungraded"]
    if not count:
        return None
    total = count + details["scored"]
    points = score["mean"] * details["scored"] if score else 0.0
    low, high = ((points + count * end) / total for end in score_range)
    return {"count": count, "total": total, "low": low, "high": high}


def _summary(summary: Record) -> Record:
    mix = {label: _with_stages(game) for label, game in summary.get("mix", {}).items()}
    unrecorded = {"reached": None, "reached_reason": "an earlier release did not record it"}
    return unrecorded | {"gap_origin": None, "hardware_changes": []} | _with_stages(summary) | {"mix": mix}


def _with_stages(record: Record) -> Record:
    stages = {stage: _results(test) if _is_results(test) else test for stage, test in record["stages"].items()}
    return record | {"stages": stages}


def _curve(curve: Record) -> Record:
    curve = {"floor": "silent floor", "gap_origin": None, "unmeasured": {}} | curve
    if "score_range" not in curve:
        estimates = [point[setting] for point in curve["curve"] for setting in ("solo", "team", "silent")]
        curve |= _bootstrapped(estimates)
    return curve
