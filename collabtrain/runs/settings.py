"""The one place where a training job's settings merge, for the command line and for Python.

Each of these beats those before it: the defaults, the preset, what the algorithm, the hardware and an existing adapter
change in it, what a resumed run recorded, the config file, and the flags or keywords. Only the last two are the user's,
so only they can be refused: any other setting gives way where it does not fit.
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from transformers.utils.logging import disable_progress_bar
from trl import get_quantization_config
from trl.import_utils import is_vllm_available

from collabtrain.errors import UsageError, first_line, refuse_all, unknown
from collabtrain.games.game import Game
from collabtrain.games.presets import Flags
from collabtrain.games.registry import game_levels, load_game, merge_game_args
from collabtrain.games.tasks import at_most, listed_tasks
from collabtrain.models.loading import adapter_config, is_adapter
from collabtrain.models.precision import gpu_has_bf16
from collabtrain.players.loading import model_folder, trained_with
from collabtrain.processes import prepare_process
from collabtrain.records.files import PathLike, read_config
from collabtrain.runs.job_arguments import LORA_FLAGS, JobArguments
from collabtrain.runs.recorded import recorded_settings
from collabtrain.runs.values import as_switch, read_values
from collabtrain.terminal import say
from collabtrain.training.config import CADENCES, DEFAULTS, ITERATIONS, CollabConfig, recorded_job, whole_rollouts
from collabtrain.training.config_checks import ADAM_SETTINGS, find_faults, idle_settings
from collabtrain.training.scripts import fit_scripts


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
    given, faults = _read_given(written)
    if algo.lower() != "grpo":
        given.setdefault("algo", algo.lower())
    on_gpu = torch.cuda.is_available() and not given.get("use_cpu")
    presets = next(iter(levels.values())).presets
    preset = given.get("preset") or ("gpu" if on_gpu else "cpu")
    if given.get("preset") and preset not in (*presets, "none"):
        raise unknown("preset", preset, presets)

    flags = presets.get(preset, {})
    folder = given.get("output_dir") or _default_folder(game, preset, flags, given)
    resuming = given.get("resume_from_checkpoint")
    recorded = recorded_settings(folder, levels, flags.get("reward_funcs", ())) if resuming else {}
    if recorded and given.get("preset") and (began_with := recorded_job(folder).get("preset")) not in (None, preset):
        raise UsageError(f"{folder} holds a run of the preset {began_with}, not {preset}. Choose another --output_dir.")
    implied = _for_algorithm(flags, given.get("algo", recorded.get("algo", "grpo")))
    if not on_gpu or not gpu_has_bf16():
        implied |= {"bf16": False, "dtype": "float32"}
    given = _with_adapter_apart(given)
    if given.get("init_adapter"):
        implied = _override(implied, _from_adapter(given["init_adapter"], given["game_args"]))
    implied = _fit_level(implied | recorded, given.get("level"), levels)
    if not recorded and (played := _level(given.get("level") or implied.get("level"), levels)):
        implied = fit_scripts(implied, given, played)
    values = _override(_fit_given(implied, given), given)
    values |= {"preset": preset, "output_dir": folder}
    values["game_args"] = _with_switches(values["game_args"], _level(values.get("level"), levels))

    faults += [*find_faults(DEFAULTS | values, DEFAULTS), *_job_faults(values, given)]
    if faults:
        refuse_all([*faults, *_later_faults(game, values)], given.get("config"))
    if (given if recorded else values).get("wording") == "full":
        explained = load_game(game, values.get("level"), **values["game_args"]).explained()
        values["game_args"] |= {"prompts": dict(explained.prompts)}
    if "dataset_name" in values["game_args"]:
        values |= _fit_splits(load_game(game, values.get("level"), **values["game_args"]), values, given)
    for name in CADENCES:
        steps = values.get(name, DEFAULTS[name])
        values[name] = whole_rollouts(name, steps, values["num_iterations"], tell=name in given)
    args, job = _build(values)
    args.preset = preset

    prepare_process(job.threads)
    disable_progress_bar()
    origin = f"Preset {preset}"
    if recorded:
        origin = f"As {folder} began"
    elif not given.get("preset"):
        origin += f" (as there is {'a' if on_gpu else 'no'} GPU)"
    where = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    level = f"{game}/{job.level}" if job.level else game
    say(f"{origin}: {args.algo.upper()} of {job.model_name_or_path} on {level}, in {job.dtype}, on {where}.")
    return args, job


def _override(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> Flags:
    game_args = merge_game_args(lower.get("game_args") or {}, upper.get("game_args") or {})
    return {**lower, **upper, "game_args": game_args}


def _read_given(written: Mapping[str, Any]) -> tuple[Flags, list[str]]:
    """The user's settings, from the flags and their config file, and the faults of any that could not be read."""
    flags, faults = read_values(written)
    if not flags.get("config"):
        return flags, faults
    in_file, text_faults = read_config(flags["config"])
    # A key with no value leaves the preset's, except that `lead_in: null` is how a file turns the lead-in off.
    in_file = {name: value for name, value in in_file.items() if value is not None or name == "lead_in"}
    from_file, value_faults = read_values(in_file)
    return _override(from_file, flags), [*text_faults, *value_faults, *faults]


def _default_folder(game: str, preset: str, flags: Mapping[str, Any], given: Flags) -> str:
    checkpoint = given.get("resume_from_checkpoint")
    if checkpoint and Path(checkpoint, "trainer_state.json").is_file():
        return str(Path(checkpoint).parent)
    if "output_dir" in flags:
        return flags["output_dir"]
    name = game.rpartition(":")[2].lower()
    return f"runs/{name}-ppo-{preset}" if given.get("algo") == "ppo" else f"runs/{name}-{preset}"


def _for_algorithm(preset: Mapping[str, Any], algo: str) -> Flags:
    shared = {name: value for name, value in preset.items() if name != "ppo"}
    if algo != "ppo":
        return _override({"algo": algo, "num_iterations": ITERATIONS["grpo"]}, shared)
    return _override(shared | {"algo": algo, "num_iterations": ITERATIONS["ppo"]}, preset.get("ppo", {}))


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
        # The same rows must fall into the same splits, or its training rows would be tested.
        implied["game_args"] = {key: value for key, value in recorded.items() if not key.endswith(("_hash", "_digest"))}
    return implied


def _level(name: str | None, levels: Mapping[str, type[Game]]) -> type[Game] | None:
    return levels.get(name.lower()) if name else next(iter(levels.values()))


def _fit_level(implied: Flags, name: str | None, levels: Mapping[str, type[Game]]) -> Flags:
    """Leaves out what was written for another level than the user's, where this one cannot take it."""
    level = _level(name, levels)
    if not name or level is None or level is _level(implied.get("level"), levels):
        return implied
    fitted = dict(implied)
    settings = {field.name for field in fields(level)}
    fitted["game_args"] = {key: value for key, value in implied["game_args"].items() if key in settings}
    prompts = fitted["game_args"].pop("prompts", {})
    if not implied.get("level"):  # a preset that names its level has worded that level's rules
        fitted["game_args"]["prompts"] = {key: text for key, text in prompts.items() if key in level.wording}
    else:
        fitted.pop("reward_funcs", None)
    for setting in ("lead_in", "warm_start_solo_script", "warm_start_team_script"):
        if fitted.get(setting) not in (*level.scripts, "self"):
            fitted.pop(setting, None)
    if not level.interim_rewards:
        fitted.pop("lead_in", None)
    if fitted.get("credit") == "listener" and level.answer_key is Game.answer_key:
        del fitted["credit"]
    return fitted


def _fit_given(implied: Flags, given: Flags) -> Flags:
    """Leaves out what has no effect beside the other settings, or contradicts the user's."""
    fitted = dict(implied)
    if given.get("warm_start_episodes"):
        fitted.pop("warm_start_curriculum", None)
    if given.get("warm_start_curriculum"):
        fitted.pop("warm_start_episodes", None)
    shapes_team_rows = given.keys() & {"warm_start_team_script", "warm_start_hard_share"}
    if shapes_team_rows and fitted.get("warm_start_solo_share") == 1:
        del fitted["warm_start_solo_share"]
    if given.keys() & ADAM_SETTINGS and fitted.get("optim") == "muon":
        del fitted["optim"]
    # A preset's rewards are scaled to its credit, and weights that come alone are for rewards that a program passes.
    if given.get("reward_weights") or given.get("credit", fitted.get("credit")) != fitted.get("credit"):
        fitted.pop("reward_funcs", None)
    if given.get("wording") == "full":
        fitted.pop("max_completion_length", None)
    if 0 in given.get("frozen_seats", ()):  # seat 0 plays the solo episodes
        fitted.pop("solo_share", None)
    while idle := fitted.keys() & idle_settings(DEFAULTS | fitted | given):  # one that goes may leave others idle
        fitted = {name: value for name, value in fitted.items() if name not in idle}
    return fitted


def _fit_splits(game: Game, values: Flags, given: Flags) -> Flags:
    """The numbers of validation and test tasks, where a dataset may have fewer than a preset asks for."""
    counts = {}
    for split in ("validation", "test"):
        name = f"{split}_episodes"
        counts[name] = given.get(name) or at_most(game.env, split, values.get(name, DEFAULTS[name]))
        listed_tasks(game.env, split, 0, counts[name])
    return counts


def _with_switches(game_args: Flags, level: type[Game] | None) -> Flags:
    switches = {field.name for field in fields(level) if isinstance(field.default, bool)} if level else set()
    return {name: as_switch(value) if name in switches else value for name, value in game_args.items()}


def _job_faults(values: Flags, given: Flags) -> Iterator[str]:
    if not values.get("model_name_or_path"):
        yield "Name a model with --model_name_or_path."
    if values.get("lora_dropout"):
        yield "Adapters are trained without dropout, so that the loss sees the policy. Leave out --lora_dropout."
    if not values.get("use_peft", True):
        yield "Only LoRA adapters are trained. Leave out --use_peft."
    if values.get("wording") not in (None, "full", "terse"):
        yield f"--wording takes full or terse, not {values['wording']!r}."
    for name in ("threads", "lora_r"):
        if values.get(name) is not None and values[name] < 1:
            yield f"--{name} must be at least 1, not {values[name]}."
    for function in values.get("reward_funcs", ()):
        if isinstance(function, str) and not {":", "."} & set(function):
            yield f"--reward_funcs takes module:function, not {function!r}. The game's own reward needs no entry."
    if given.get("init_adapter"):
        for name in LORA_FLAGS.values():
            if name in given:
                yield f"{given['init_adapter']} sets the adapter's shape, as the --init_adapter. Leave out --{name}."


def _later_faults(game: str, values: Flags) -> Iterator[str]:
    """What the next launch would be refused for. These alone stop nothing here, since a program may mend them."""
    try:
        load_game(game, values.get("level"), **values["game_args"])
    except UsageError as error:
        yield str(error)
    if values.get("use_vllm") and not is_vllm_available():
        yield "--use_vllm needs vLLM. Install the extra vllm: pip install '.[vllm]'."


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
    return args, job
