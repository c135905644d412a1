"""All that is known of earlier releases' files. `read_json` passes each through `migrate`; none is changed on disk."""

from typing import Any

Record = dict[str, Any]

# Training settings that are gone, each with the value at which it did nothing.
_REMOVED_SETTINGS = {"primer": None, "seat_temperatures": [], "listener_outcome_weight": 0}
# What to do instead, for a user who still gives one.
REPLACEMENTS = {
    "primer": "Seat the stronger player with --partners, or have a script open with --lead_in.",
    "primer_turns": "It went with --primer. Leave it out.",
    "primer_share": "It went with --primer. Leave it out.",
    "seat_temperatures": "All seats sample at --temperature.",
    "listener_outcome_weight": "Pass credit=ListenerCredit(outcome_weight=...) to the trainer.",
}
_NEWER_JOB_KEYS = ("fingerprint", "gap_origin", "quantization", "thinking_switch", "wording")


def migrate(file_name: str, record: Record) -> Record:
    """A stored record, as this release would have written it, as far as that can be known."""
    if file_name == "job.json" and isinstance(record.get("settings"), dict) and "adapter" in record:
        return _run_job(record)
    if file_name == "collabtrain.json":
        return _trained_with(record)
    return record


def may_be_unrecorded(key: object) -> bool:
    """Whether a stored job may lack this key only because it is older. It is then not compared."""
    return key in _NEWER_JOB_KEYS or str(key).endswith("_digest")


def _run_job(job: Record) -> Record:
    stored = job["settings"]
    settings = {name: value for name, value in stored.items() if name not in REPLACEMENTS}
    if settings.get("warm_start_team_script") == "careless" and not _may_show_scripted_teams(settings):
        del settings["warm_start_team_script"]  # it was the default, also in games that have no such script
    used = [name for name, idle in _REMOVED_SETTINGS.items() if stored.get(name, idle) != idle]
    return {"removed_settings": used} | job | {"settings": settings}


def _may_show_scripted_teams(settings: Record) -> bool:
    if not settings.get("warm_start_steps") or settings.get("warm_start_episodes"):
        return False
    return settings.get("warm_start_solo_share") != 1 or bool(settings.get("warm_start_curriculum"))


def _trained_with(record: Record) -> Record:
    # The first release recorded only a sentence, and its warm starts always showed team play.
    warmed = "imitated" in (record.get("warm_start") or "")
    return {"gap_origin": "demonstrated" if warmed else "pretrained"} | record
