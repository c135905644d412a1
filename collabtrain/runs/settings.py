"""The one place where a training job's settings merge, for the command line and for Python.

Each of these beats those before it: the defaults, the preset, what the algorithm, the hardware and an existing adapter
change in it, what a resumed run recorded, the config file, and the flags or keywords. Only the last two are the user's,
so only they can be refused: any other setting gives way where it does not fit.
"""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from transformers.utils.logging import disable_progress_bar
from trl import get_quantization_config

from collabtrain.errors import UsageError, first_line, refuse_all
from collabtrain.games.game import Game
from collabtrain.games.presets import Flags
from collabtrain.games.registry import game_levels, load_game
from collabtrain.games.tasks import at_most, listed_tasks
from collabtrain.models.loading import adapter_config, is_adapter
from collabtrain.models.precision import gpu_has_bf16
from collabtrain.players.context import check_context
from collabtrain.players.loading import model_folder, trained_with
from collabtrain.processes import prepare_process
from collabtrain.records.files import PathLike
from collabtrain.runs.fitting import folder_for, merged, presets_for
from collabtrain.runs.flags import all_settings
from collabtrain.runs.game_flags import game_faults, has_no_labels, inherited, with_default_teacher
from collabtrain.runs.given import read_given
from collabtrain.runs.job_arguments import JobArguments, job_faults
from collabtrain.runs.recorded import recorded_settings
from collabtrain.terminal import say
from collabtrain.training.config import CADENCES, DEFAULTS, CollabConfig, whole_rollouts
from collabtrain.training.config_checks import find_faults
from collabtrain.training.engines import vllm_faults


def load_settings(
    game: str, preset: str | None = None, config: PathLike | None = None, **settings: Any
) -> tuple[CollabConfig, JobArguments]:
    """The settings that `collabtrain train` would use. A keyword beats the config file, which beats the preset.

    Like the command, this prints a line on what it chose, sets torch's threads, and keeps JAX on the CPU.

    Args:
        game: An installed game, or `module:Class`.
        preset: One of the game's presets, or "none". Default: "gpu" if there is one, and otherwise "cpu".
        config: A YAML file of settings.
        **settings: Any flag of `collabtrain train`, without its dashes. `game_args` and `prompts` may be dicts, and
            merge key by key with those of the file and the preset.

    Returns:
        The trainer's `CollabConfig`, and the job's other settings: `model_name_or_path`, `level`, `game_args`,
        `reward_funcs`, and `lora`, which holds the keywords of `LoraConfig`.

    Raises:
        UsageError: For all faults of the settings together.

    Example:
        >>> args, job = load_settings("maze", "smoke", algo="ppo", game_args={"size": 5})
        >>> game = load_game("maze", job.level, **job.game_args)
        >>> trainer = CollabTrainer(job.model_name_or_path, game, args, LoraConfig(**job.lora))
    """
    named = {name: value for name, value in (("preset", preset), ("config", config)) if value is not None}
    return merge_settings(game, settings | named)


def merge_settings(game: str, written: Mapping[str, Any], algo: str = "grpo") -> tuple[CollabConfig, JobArguments]:
    """`load_settings`, for flags or keywords. `algo` is the program's choice, which they and the file may change."""
    levels = game_levels(game)
    given, unread = read_given(game, written, algo, all_settings())
    given = _with_adapter_apart(given)
    on_gpu = torch.cuda.is_available() and not given.get("use_cpu")
    preset_name = given.get("preset") or ("gpu" if on_gpu else "cpu")
    preset = dict(presets_for(levels, given).get(preset_name, {}))
    folder = folder_for(game, preset_name, preset, given)
    recorded = recorded_settings(folder, levels, preset, given)

    found: Flags = {} if on_gpu and gpu_has_bf16() else {"bf16": False, "dtype": "float32"}
    if given.get("init_adapter"):
        found |= _from_adapter(given["init_adapter"], given["game_args"])
    values = merged(preset, found, recorded, given, levels)
    values |= {"preset": preset_name, "output_dir": folder}
    faults = [*unread, *find_faults(DEFAULTS | values, DEFAULTS), *job_faults(values, given)]
    if faults:  # those of the game and of vLLM alone stop nothing here, since a program may mend them
        # Where its settings could not be read, loading the game would only report what follows from that.
        faults += [] if "game_args" in unread.values() else game_faults(game, values)
        refuse_all([*faults, *vllm_faults(DEFAULTS | values)], given.get("config"))

    wording = given.get("wording") if recorded else values.get("wording")  # a run has recorded its prompts
    if wording == "full":
        values["game_args"] |= {"prompts": dict(_load_game(game, values).explained().prompts)}
    for name in CADENCES:
        steps = values.get(name, DEFAULTS[name])
        values[name] = whole_rollouts(name, steps, values["num_iterations"], tell=name in given)
    if has_no_labels(values["game_args"]):
        values["game_args"] = _with_teachers_answers(game, values)
    if "dataset_name" in values["game_args"]:
        values |= _split_sizes(_load_game(game, values), values, given)
    args, job = _build(values)

    prepare_process(job.threads)
    disable_progress_bar()
    origin = f"Preset {preset_name}"
    if recorded:
        origin = f"As {folder} began"
    elif not given.get("preset"):
        origin += f" (as there is {'a' if on_gpu else 'no'} GPU)"
    where = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    level = f"{game}/{job.level}" if job.level else game
    say(f"{origin}: {args.algo.upper()} of {job.model_name_or_path} on {level}, in {job.dtype}, on {where}.")
    return args, job


def _with_adapter_apart(given: Flags) -> Flags:
    """An adapter that is given as the model becomes `init_adapter`."""
    model = given.get("model_name_or_path")
    if not model or given.get("init_adapter"):
        return given
    try:
        if not is_adapter(model_folder(model)):
            return given
    except UsageError:  # a program may load the model in a way of its own; if not, the trainer names the fault
        return given
    return {name: value for name, value in given.items() if name != "model_name_or_path"} | {"init_adapter": model}


def _from_adapter(adapter: str, game_args: Flags) -> Flags:
    """An existing adapter brings its base model, and needs no warm start."""
    base = adapter_config(model_folder(adapter)).base_model_name_or_path
    implied: Flags = {"model_name_or_path": base, "warm_start_steps": 0}
    data = game_args.get("dataset_name")
    recorded = trained_with(adapter).get("game_args", {}) if data else {}
    if data and Path(recorded.get("dataset_name", "")).resolve() == Path(data).resolve():
        recorded = inherited(adapter, recorded, game_args)
        # The same rows must fall into the same splits, or its training rows would be tested.
        implied["game_args"] = {key: value for key, value in recorded.items() if not key.endswith(("_hash", "_digest"))}
    return implied


def _load_game(game: str, values: Flags) -> Game:
    return load_game(game, values.get("level"), **values["game_args"])


def _with_teachers_answers(game: str, values: Flags) -> Flags:
    """Has the rows labelled, once all that is quick to refuse has been. The settings then name the answers."""
    args, job = _build(values)  # this also joins the launch, whose first process does the asking
    prepare_process(job.threads)
    disable_progress_bar()
    game_args = with_default_teacher(values["game_args"], job.model_name_or_path)
    unlabelled = _load_game(game, values | {"game_args": game_args})
    check_context(unlabelled, job.model_name_or_path, args.max_completion_length)
    return game_args | {"teacher": None} | {name: unlabelled.args[name] for name in ("labelled_by", "teacher_answers")}


def _split_sizes(game: Game, values: Flags, given: Flags) -> Flags:
    """The numbers of validation and test tasks, where a dataset may have fewer than a preset asks for."""
    counts = {}
    for split in ("validation", "test"):
        name = f"{split}_episodes"
        counts[name] = given.get(name) or at_most(game.env, split, values.get(name, DEFAULTS[name]))
        listed_tasks(game.env, split, 0, counts[name])
    return counts


def _build(values: Flags) -> tuple[CollabConfig, JobArguments]:
    values = values | {"lora_target_modules": values.get("lora_target_modules") or ["all-linear"]}
    try:
        args = CollabConfig(**{name: values[name] for name in DEFAULTS if name in values})
        job = JobArguments(**{field.name: values[field.name] for field in fields(JobArguments) if field.name in values})
    except UsageError:
        raise
    except (ValueError, ImportError) as error:
        raise UsageError(first_line(error)) from error
    options = {
        "dtype": job.dtype,
        "revision": values.get("model_revision"),
        "attn_implementation": job.attn_implementation,
        "quantization_config": get_quantization_config(job),
    }
    args.model_init_kwargs = {name: value for name, value in options.items() if value} | (args.model_init_kwargs or {})
    args.preset = values["preset"]
    return args, job
