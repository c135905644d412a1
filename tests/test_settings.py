"""How defaults, preset, algorithm, file and flags merge, and how their faults are named."""

import io
import json
import re
import runpy
import shlex
import subprocess
import sys
import tarfile
from dataclasses import fields
from pathlib import Path

import pytest

from collabenvs.maze import LEVELS
from collabtrain import CollabConfig, CollabTrainer, UsageError, load_game, parse_arguments
from collabtrain.cli import main
from collabtrain.games.registry import game_levels, game_names
from collabtrain.records.files import read_json
from collabtrain.runs.job_arguments import JobArguments
from collabtrain.runs.settings import load_settings
from collabtrain.training.unsupported import UNSUPPORTED
from tests import tiny

RECIPES = Path(__file__).parents[1] / "recipes"
REFUSED = {*UNSUPPORTED, "use_peft", "lora_dropout"}
PRESETS = [(game, preset) for game in game_names() for preset in next(iter(game_levels(game).values())).presets]
LISTENING = {
    "model_name_or_path": "other/model",
    "level": "local",
    "game_args": {"size": 4},
    "credit": "listener",
    "listener_answer_weight": 2.0,
    "refill_rounds": 3,
    "max_forks": 5,
    "scale_rewards": "none",
    "lead_in": "expert",
    "window": 3,
    "solo_share": 0.2,
    "warm_start_steps": 7,
    "warm_start_episodes": "episodes.jsonl",
    "warm_start_best_share": 0.1,
    "lora_r": 4,
    "tokens_per_batch": 100,
}
OPEN_R1 = """
# Model arguments
model_name_or_path: Qwen/Qwen2.5-1.5B-Instruct
model_revision: main
torch_dtype: bfloat16

# Data training arguments
dataset_prompt_column: problem
system_prompt: "You are a helpful AI Assistant. Think first: <think>\\n...\\n</think>"

# GRPO trainer config
bf16: true
do_eval: false
eval_strategy: "no"
gradient_accumulation_steps: 4
gradient_checkpointing: true
gradient_checkpointing_kwargs:
  use_reentrant: false
hub_model_id: Qwen2.5-1.5B-Open-R1-GRPO
hub_strategy: every_save
learning_rate: 2.0e-05
log_completions: true
log_level: info
logging_first_step: true
logging_steps: 1
lr_scheduler_type: cosine
max_prompt_length: 512
max_completion_length: 1024
max_steps: -1
num_generations: sixteen
num_train_epochs: 1
output_dir: data/Qwen2.5-1.5B-Open-R1-GRPO
overwrite_output_dir: true
per_device_train_batch_size: 16
push_to_hub: true
report_to:
- wandb
reward_funcs:
- accuracy
reward_weights:
- 1.0
save_strategy: "epoch"
save_total_limit: 1
seed: 42
use_liger_kernel: true
use_vllm: true
warmup_ratio: 0.1
seed: 43
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # which would have the settings take every core


@pytest.fixture
def listening(monkeypatch):
    """The maze's `cpu` preset, changed to one with many settings that depend on others."""
    monkeypatch.setitem(LEVELS[0].presets, "cpu", LISTENING)


def parse(flags, game="maze"):
    return parse_arguments(game, shlex.split(flags))


def from_file(text, **settings):
    Path("config.yaml").write_text(text)
    return load_settings("maze", "cpu-long", "config.yaml", **settings)


@pytest.mark.parametrize("algo", ["grpo", "ppo"])
@pytest.mark.parametrize(("game", "preset"), PRESETS)
def test_every_preset_builds_with_both_algorithms(game, preset, algo, capsys):
    args, job = parse(f"--preset {preset} --algo {algo}", game)
    assert (args.algo, job.preset) == (algo, preset)
    assert args.save_steps % args.num_iterations == 0 == args.eval_steps % args.num_iterations
    assert "rounded" not in capsys.readouterr().out
    if algo == "ppo":
        assert (args.credit, args.num_iterations) == ("episode", 2)


@pytest.mark.parametrize(
    ("flags", "dropped"),
    [
        ("--algo ppo", ["credit", "listener_answer_weight", "refill_rounds", "max_forks", "scale_rewards"]),
        ("--credit episode", ["listener_answer_weight"]),
        ("--lead_in none", ["window"]),
        ("--level map", ["lead_in", "window", "credit", "listener_answer_weight"]),
        ("--warm_start_steps 0", ["warm_start_episodes", "warm_start_best_share"]),
        ("--warm_start_curriculum {}", ["warm_start_episodes", "warm_start_best_share"]),
        ("--frozen_seats 0", ["solo_share"]),
    ],
)
def test_a_presets_setting_gives_way_to_the_users(listening, flags, dropped):
    args, _ = parse(f"--preset cpu {flags}")
    plain = CollabConfig()
    for name in LISTENING.keys() & vars(plain).keys():
        if f"--{name} " not in flags:
            assert getattr(args, name) == (getattr(plain, name) if name in dropped else LISTENING[name]), name


@pytest.mark.parametrize(
    "flags",
    [
        "--refill_rounds 1 --algo ppo",
        "--credit listener --algo ppo",
        "--listener_message_weight 0 --credit message",
        "--listener_answer_weight -1",
        "--window 2 --lead_in none",
    ],
)
def test_the_users_own_idle_setting_is_refused(listening, flags):
    with pytest.raises(UsageError, match=f"^{flags.split()[0]} "):
        parse(flags)


def test_python_and_the_command_line_agree():
    flagged, flagged_job = parse("--preset cpu-long --algo ppo --max_steps 9 --game_args '{\"size\": 5}'")
    args, job = load_settings("maze", "cpu-long", algo="ppo", max_steps=9, game_args={"size": 5})
    assert (args.to_dict(), job) == (flagged.to_dict(), flagged_job)
    assert CollabConfig(algo="ppo").num_iterations == args.num_iterations == 2
    assert CollabConfig().num_iterations == CollabConfig(algo="ppo", num_iterations=1).num_iterations == 1


def test_python_may_give_objects_and_none():
    args, job = load_settings(
        "maze", "cpu-long", output_dir=Path("here"), reward_funcs=[len], level=None, max_completion_length=None
    )
    assert (args.output_dir, job.reward_funcs, job.level, args.max_completion_length) == ("here", [len], "walk", None)


def test_steps_are_rounded_up_to_whole_rollouts_with_a_line(capsys):
    assert CollabConfig(algo="ppo", save_steps=5).save_steps == 6
    assert "--save_steps 5 is rounded up to 6" in capsys.readouterr().out
    args, _ = parse("--preset cpu-long --num_iterations 3 --eval_steps 10")
    said = capsys.readouterr().out
    assert (args.eval_steps, args.save_steps) == (12, 9)
    assert "--eval_steps 10 is rounded up to 12" in said and "--save_steps" not in said


def test_game_args_and_prompts_merge_key_by_key():
    preset = LEVELS[0].presets["cpu-long"]["game_args"]
    assert parse("--preset cpu-long --game_args '{\"size\": 5}'")[1].game_args == preset | {"size": 5}
    Path("prompts.yaml").write_text("advice: Talk first.")
    text = "game_args: {size: 5, patience: 7, spaced: no}\nprompts:\n  solo: Go.\n  advice: Guess."
    _, job = from_file(text, game_args={"size": 4}, prompts="prompts.yaml")
    prompts = {"team": preset["prompts"]["team"], "solo": "Go.", "advice": "Talk first."}
    assert job.game_args == {"size": 4, "patience": 7, "spaced": False, "prompts": prompts}
    assert load_game("maze", job.level, **job.game_args).size == 4


def test_a_preset_fits_another_level():
    args, job = parse("--preset cpu-long --level LOCAL")
    game = load_game("maze", job.level, **job.game_args)
    assert game == load_game("maze", "local")
    assert {args.warm_start_solo_script, args.warm_start_team_script} <= set(game.scripts)
    assert parse("--preset cpu --level official", "alem")[1].game_args == {"steps": 60}


@pytest.mark.parametrize("resume", ["", "auto", "run/checkpoint-2"])
def test_a_released_run_resumes_as_it_began_whatever_the_preset_has_become(listening, resume):
    with tarfile.open(Path(__file__).parent / "release" / "1f0007e" / "files.tar.xz") as archive:
        recorded = json.load(archive.extractfile("forks-interrupted/job.json"))
    Path("run/checkpoint-2").mkdir(parents=True)
    Path("run/checkpoint-2/trainer_state.json").touch()
    Path("run/job.json").write_text(json.dumps(recorded))

    folder = "" if "/" in resume else "--output_dir run"
    args, job = parse(f"--preset cpu --use_cpu --max_steps 9 {folder} --resume_from_checkpoint {resume}")
    now = json.loads(args.to_json_string())
    stored = read_json("run/job.json")["settings"]  # without those that are gone
    assert {name: now[name] for name in stored} == stored | {"max_steps": 9}
    assert (args.refill_rounds, args.listener_answer_weight) == (0, 1.0)  # newer than the run
    assert (args.tokens_per_batch, args.resume_from_checkpoint) == (100, resume or "latest")
    assert (job.model_name_or_path, job.lora_r) == (recorded["model"], 2)
    assert recorded["game_args"].items() <= load_game("maze", job.level, **job.game_args).args.items()
    assert parse("--preset cpu --output_dir run")[0].credit == "listener"
    assert parse("--preset cpu --output_dir new --resume_from_checkpoint auto")[0].credit == "listener"


def test_a_released_program_resumes_with_the_epochs_that_it_began_with():
    Path("job.json").write_text(json.dumps({"format": 1, "settings": {"algo": "ppo", "num_iterations": 1}}))
    args = CollabConfig(output_dir=".", algo="ppo", eval_steps=5)
    assert (args.num_iterations, args.eval_steps) == (1, 5)


@pytest.mark.parametrize("name", ["run", "run/adapter"])
def test_an_adapter_given_as_the_model_is_begun_from(llama_folder, name):
    config = tiny.lora(base_model_name_or_path=llama_folder)
    config.save_pretrained("run/adapter")
    args, job = parse(f"--preset cpu-long --model_name_or_path {name}")
    assert (args.init_adapter, job.model_name_or_path, args.warm_start_steps) == (name, llama_folder, 0)
    with pytest.raises(UsageError, match="Leave out --lora_r"):
        parse(f"--model_name_or_path {name} --lora_r 4")


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("scale_rewards: false", "none"),
        ("scale_rewards: yes", "group"),
        ("report_to: []", []),
        ("report_to: none", []),
        ("report_to: [none]", []),
        ("final_settings: []", []),
        ("final_settings: muted", ["muted"]),
        ("seed: 042", 42),
        ("run_name: 2026-01-31", "2026-01-31"),
        ("roles: [Asker, 2]", ["asker", "2"]),
        ("report_to: off", []),
        ("vllm_importance_sampling_clip_max: .inf", float("inf")),
        ("max_steps: 1e3", 1000),
        ("learning_rate: '3e-4'", 3e-4),
        ("save_strategy: no", "no"),
        ("warm_start_bf16: off", False),
        ("log_completions: Yes", True),
        ("lead_in: no", None),
        ("resume_from_checkpoint: false", None),
        ("lr_scheduler_kwargs: {min_lr_rate: 0.1}", {"min_lr_rate": 0.1}),
        ("warm_start_curriculum: [{weight: 2}]", ['{"weight": 2}']),
        ("loss_type: grpo", "grpo"),
        ("loss_type: dr_grpo", "dr_grpo"),
        ("importance_sampling_level: sequence", "sequence"),
    ],
)
def test_values_are_read_as_trls_users_spell_them(line, value):
    args, _ = from_file(line)
    assert getattr(args, line.partition(":")[0]) == value


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("seed: 1\nbeta: 0\nseed: 2", "'seed' is given twice, on lines 1 and 3"),
        ("max_steps: 1\nMax-Steps: 2", "'max_steps' is given twice"),
        ("game_args: {size: 4, size: 5}", "'size' is given twice"),
        ("max_grad_norm: .nan", "--max_grad_norm must be a finite number"),
        ("reward_weights: [1, .inf]", "--reward_weights must be a finite number"),
        ("max_steps: 2.5", "--max_steps must be a whole number"),
        ("max_steps: true", "--max_steps must be a whole number"),
        ("output_dir: [a, b]", "--output_dir must be text"),
        ("bf16: perhaps", "--bf16 must be true or false"),
        ("dtype: bf16", "--dtype must be 'auto', 'bfloat16'"),
        ("lr_scheduler_type: cosin", "--lr_scheduler_type must be 'linear', 'cosine'"),
        ("seed: 4294967296", "--seed must be below 4294967296"),
        ("seat_max_tokens: [8, 0]", "--seat_max_tokens must be at least 1"),
        ("partners: []", "--partners must be one value or more"),
        ("roles: [a/b]", "--roles must be plain words"),
        ("game_args: [1]", "--game_args must be a mapping"),
        ("vllm_importance_sampling_clip_max: .nan", "must be above 0"),
        ("torch_dtype: bfloat16", "now called dtype"),
        ("report_to: swanlab", "pip install swanlab"),
        ("report_to: wanb", "Did you mean 'wandb'"),
        ("prompts:\n  team: A # is a wall.", "would cut the prompt 'team' on line 2"),
    ],
)
def test_a_fault_of_a_file_is_named(text, named):
    with pytest.raises(UsageError, match=f"^With config.yaml: .*{named}"):
        from_file(text)


def test_every_fault_of_an_open_r1_recipe_comes_in_one_line(monkeypatch):
    monkeypatch.setattr("collabtrain.training.config_checks.get_available_reporting_integrations", list)
    monkeypatch.setattr("collabtrain.training.engines.is_vllm_available", bool)
    monkeypatch.setattr("collabtrain.runs.settings.is_adapter", lambda name: False)  # the Hub is not asked
    monkeypatch.setattr("collabtrain.runs.settings.model_folder", str)
    faulty = (
        "torch_dtype",
        "dataset_prompt_column",
        "system_prompt",
        "max_prompt_length",
        "overwrite_output_dir",
        "warmup_ratio",
        "num_generations",
        "max_steps",
        "save_strategy",
        "gradient_accumulation_steps",
        "num_train_epochs",
        "use_liger_kernel",
        "report_to",
        "reward_funcs",
        "use_vllm",
        "seed",
    )
    with pytest.raises(UsageError, match=f"config.yaml, the settings have {len(faulty)} faults") as refused:
        from_file(OPEN_R1)
    (line,) = str(refused.value).splitlines()
    assert all(name in line for name in faulty) and "pip install wandb" in line

    mended = [line for line in OPEN_R1.splitlines() if not line.startswith((*faulty, "- ", "reward_weights", "bf16"))]
    with pytest.warns(FutureWarning, match="gradient_checkpointing"):
        args, job = from_file("\n".join(mended))
    assert (args.learning_rate, args.activation_checkpointing, job.model_revision) == (2e-5, True, "main")


@pytest.mark.parametrize("name", ["FSDP", "DeepSpeed"])
def test_sharding_in_accelerates_config_is_refused(monkeypatch, name):
    monkeypatch.setenv(f"ACCELERATE_USE_{name.upper()}", "true")
    for build in (CollabConfig, lambda: parse("")):
        with pytest.raises(UsageError, match=f"Accelerate's config chooses {name}"):
            build()


def test_flags_take_hyphens_and_any_case():
    args, _ = parse("--preset CPU-long --no-share-prefixes --max-steps=3 --algo PPO --log_completions --cpu_bf16 off")
    assert (args.share_prefixes, args.max_steps, args.algo) == (False, 3, "ppo")
    assert (args.log_completions, args.cpu_bf16) == (True, False)


def test_all_misspelt_flags_are_named_together_and_so_are_all_faulty_values():
    with pytest.raises(UsageError, match="3 faults.*mean '--max_steps'.*called dtype.*See --help-all"):
        parse("--max_stpes 3 --torch-dtype=float32 --qqq")
    with pytest.raises(UsageError, match="Unknown argument 'extra'"):
        parse("--max_steps 3 extra")
    with pytest.raises(UsageError, match="4 faults.*--max_steps must.*--credit must.*--lora_r must.*--temperature"):
        parse("--max_steps many --credit both --lora_r 0 --top_p 0.9")
    with pytest.raises(UsageError, match="3 faults.*--max_steps must be at least 1.*--gamma must.*--top_k"):
        CollabConfig(max_steps=0, gamma=2, top_k=3)


def test_a_config_takes_python_objects():
    args = CollabConfig(output_dir=Path("here"), init_adapter=Path("there"), roles=("A", "b"), scale_rewards=False)
    assert (args.init_adapter, args.roles, args.scale_rewards) == ("there", ["a", "b"], "none")


def helped(capsys, flag):
    with pytest.raises(SystemExit) as stop:
        main(["train", "maze", flag])
    assert stop.value.code == 0
    return capsys.readouterr().out


def test_help_is_a_page_and_help_all_has_every_flag_that_works(capsys):
    working = {field.name for kind in (CollabConfig, JobArguments) for field in fields(kind)} - REFUSED
    page = helped(capsys, "--help")
    assert len(page.splitlines()) <= 60 and max(map(len, page.splitlines())) <= 100
    assert "smoke, cpu, gpu, induced, cpu-long" in page and "local, map, paper" in page
    assert {"views", "answer", "max_steps"} < set(re.findall(r"--(\w+)", page)) - {"help"} < working
    listed = re.findall(r"^  --(?!no_)(\w+)", helped(capsys, "--help-all"), re.MULTILINE)
    assert sorted(listed) == sorted(working)


def test_the_page_of_help_needs_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "collabtrain", "train", "maze", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--preset" in done.stdout and "jax" in imported and "torch" not in imported


@pytest.mark.parametrize("flags", ["--top_p 0.9", "--fsdp", "--no_use_peft", "--deepspeed z.json", "--do_eval"])
def test_a_refused_flag_is_named(flags):
    name = flags.split()[0].replace("no_", "")
    with pytest.raises(UsageError, match=f"{name} is not supported|Leave out {name}"):
        parse(flags)


@pytest.mark.parametrize("recipe", sorted(path.stem for path in RECIPES.glob("*po_*.py")))
def test_each_recipe_trains_its_game_into_its_folder(recipe, llama_folder, monkeypatch, capsys):
    def launch(*flags):
        monkeypatch.setattr(sys, "argv", [recipe, *flags])
        runpy.run_path(str(RECIPES / f"{recipe}.py"), run_name="__main__")

    with pytest.raises(SystemExit):
        launch("--max_stpes", "3")
    assert "Did you mean '--max_steps'" in capsys.readouterr().err
    algo, game = recipe.split("_")
    if game == "alem":  # it needs its extra
        return
    trainers = []
    monkeypatch.setattr("collabtrain.run", trainers.append)
    rows = ["--dataset_name", str(RECIPES / "data" / "ferries.csv")] if game == "dataset" else []
    launch("--preset", "smoke", "--model_name_or_path", llama_folder, *rows)
    (trainer,) = trainers
    folder = f"runs/{game}-ppo-smoke" if algo == "ppo" else f"runs/{game}-smoke"
    assert (trainer.mix[0].game.name, trainer.args.algo, trainer.args.output_dir) == (game, algo, folder)


@pytest.fixture
def tickets():
    rows = [f"Where is parcel {number}?,Parcel {number} is in bay {number + 50}.,{number + 50}" for number in range(40)]
    Path("tickets.csv").write_text("\n".join(["ticket,Our records,reply", *rows]))
    return "--dataset_name tickets.csv --views ticket 'Our records' --answer reply"


def test_views_and_answer_are_the_plain_forms_of_game_args(tickets):
    game_args = {"dataset_name": "tickets.csv", "views": ["ticket", "Our records"], "answer": "reply"}
    assert parse(tickets, "dataset")[1].game_args == game_args
    assert load_settings("dataset", **game_args)[1].game_args == game_args
    assert load_settings("dataset", game_args=game_args, **game_args)[1].game_args == game_args
    Path("config.yaml").write_text("dataset_name: tickets.csv\nviews: [ticket, Our records]\ngame_args: {answer: old}")
    assert parse("--config config.yaml --answer reply", "dataset")[1].game_args == game_args


def test_eval_and_play_take_views_and_answer(tickets, llama_folder, monkeypatch, capsys):
    flags = [*shlex.split(tickets), "--max_new_tokens", "2"]
    main(["eval", llama_folder, "--game", "dataset", *flags, "--episodes", "2", "--output_dir", "eval"])
    played = json.loads(Path("eval/job.json").read_text())["game_args"]
    assert (played["views"], played["answer"]) == (["ticket", "Our records"], "reply")
    monkeypatch.setattr("sys.stdin", io.StringIO("Which bay?\n" * 9))
    main(["play", "dataset", "--partner", llama_folder, *flags])
    assert "Where is parcel" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["train {}", "eval scripted:silent --game {}", "play {} --partner scripted:silent"])
@pytest.mark.parametrize(
    ("game", "flags", "named"),
    [
        ("maze", "--views a b", "--views is for a game that reads rows, but maze has no such setting"),
        ("ask", "--answer a", "--answer is for a game that reads rows"),
        ("dataset", """--answer a --game_args '{"answer": "b"}'""", "--answer is 'a', but in --game_args it is 'b'"),
        ("dataset", """--views a b --game_args '{"views": ["b", "a"]}'""", "Give only one"),
        ("dataset", "--teacher some/model", "Add --answer none, or leave out --teacher"),
        ("ask", "--teacher some/model", "--teacher is for a game that reads rows"),
        ("dataset", """--game_args '{"holder_key": "sentence"}'""", "holder_key is gone. Use --credit twin"),
    ],
)
def test_views_and_answer_are_refused_where_they_cannot_hold(tickets, command, game, flags, named, capsys):
    rows = "--dataset_name tickets.csv" if game == "dataset" else ""
    with pytest.raises(SystemExit):
        main(shlex.split(f"{command.format(game)} {rows} {flags}"))
    said = capsys.readouterr().err
    assert named in said and "faults" not in said


@pytest.mark.parametrize(
    ("flags", "lesson"),
    [
        ({"credit": "message"}, ("exploring", 16)),
        ({"algo": "ppo"}, ("exploring", 16)),
        ({"level": "map"}, ("expert", 1)),
        ({"mix": ["craft"]}, ("expert", 1)),
        ({"lead_in": "none", "credit": "message"}, ("expert", 1)),
        ({"lead_in": "self", "credit": "message"}, ("exploring", 16)),
        ({"warm_start_episodes": "episodes.jsonl"}, ("exploring", 1)),
    ],
)
def test_the_mazes_own_solo_script_gives_way_where_it_does_not_fit(flags, lesson):
    args, _ = load_settings("maze", "cpu", **flags)
    assert (args.warm_start_solo_script, args.warm_start_samples, args.warm_start_steps > 0) == (*lesson, True)


@pytest.mark.parametrize("flags", [{"adam_beta2": 0.95}, {"optim": "AdamW_Torch"}])
def test_the_mazes_muon_gives_way_to_adam(flags):
    assert load_settings("maze", "cpu")[0].optim == "muon"
    assert load_settings("maze", "cpu", **flags)[0].optim.startswith("adamw")


@pytest.mark.parametrize(
    ("flags", "limits"),
    [
        ("", (12, [9, 9])),
        ("--level local", (12, [9, 9])),
        ("--level map", (None, [])),
        ("--mix drills", (None, [])),
        ("--level map --max_completion_length 7", (7, [])),
    ],
)
def test_a_presets_token_limits_hold_only_for_its_own_level(monkeypatch, flags, limits):
    preset = LEVELS[0].presets["cpu"] | {"max_completion_length": 12, "seat_max_tokens": [9, 9]}
    monkeypatch.setitem(LEVELS[0].presets, "cpu", preset)
    args, _ = parse(f"--preset cpu --credit message {flags}")
    assert (args.max_completion_length, args.seat_max_tokens) == limits


def test_a_flag_for_the_warm_starts_team_rows_gets_team_rows():
    assert load_settings("maze", "cpu", threads=1)[0].warm_start_solo_share == 1
    assert load_settings("maze", "cpu", threads=1, warm_start_team_script="expert")[0].warm_start_solo_share < 1


def test_the_full_wording_comes_with_room_for_it():
    args, job = load_settings("drills", "cpu", threads=1, wording="full")
    assert job.game_args["prompts"] == load_game("drills").full_wording and args.max_completion_length is None


def test_an_adapter_that_goes_on_with_its_own_rows_keeps_their_splits(tmp_path):
    from tests import tiny

    rows = str(Path(__file__).parents[1] / "recipes" / "data" / "ferries.csv")
    game = load_game("dataset", dataset_name=rows, group=None, validation_share=0.1, test_share=0.3)
    trainer = CollabTrainer(tiny.save("llama", tmp_path / "base"), game, CollabConfig(str(tmp_path)), tiny.lora())
    trainer.save_adapter(tmp_path / "adapter")
    _, job = load_settings("dataset", dataset_name=rows, init_adapter=str(tmp_path / "adapter"), threads=1)
    assert load_game("dataset", **job.game_args).args["data_hash"] == game.args["data_hash"]


@pytest.mark.parametrize(
    ("given", "credit"),
    [
        ({"mix": ["maze/map=2", 'drills{"agents": 3}=0.5']}, "message"),
        ({"partners": ["self", "scripted:expert"]}, "message"),
        ({"fixed_seats": ["1=scripted:expert"]}, "message"),
        ({"hard_skip": 1}, "message"),
        ({"mix": ["drills"], "partners": ["self", "start"]}, "listener"),
    ],
)
def test_a_presets_listener_credit_gives_way_where_decisions_are_rewarded(given, credit):
    assert load_settings("craft", "solo-taught", threads=1, **given)[0].credit == credit
