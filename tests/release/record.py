"""Records what a release offers and writes, for the tests beside this file.

    PYTHONPATH=RELEASE:RELEASE/envs python tests/release/record.py NAME

RELEASE is a checkout of the released commit. A record is made once, and never changed.
"""

import argparse
import contextlib
import dataclasses
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import griffe

import collabenvs
import collabtrain
from collabtrain.cli import COMMANDS, main
from collabtrain.games import registry

HERE = Path(__file__).parent
ROOT_MARK = "RECORDED_ROOT"  # stands for the folder that the files were written in
PUBLIC_MODULES = ("collabtrain", "collabtrain.testing", *(f"collabenvs.{game}" for game in registry.game_names()))

_SMALL = (
    "--model_name_or_path base --lora_r 2 --optim sgd --learning_rate 0.5 --threads 1 --max_steps 4 --save_steps 2 "
    "--eval_steps 2 --tasks_per_step 3 --num_generations 4 --max_completion_length 3 --validation_episodes 3 "
    "--test_episodes 4 --warm_start_steps 2"
)
_TOY = f"train tests.toy:Chorus --preset none {_SMALL}"
# Between them these use every way of making rows. SGD keeps rounding from growing into other weights.
RUNS = {
    "episodes": f"{_TOY} --solo_share 0.3 --partners self=2 snapshots scripted:careless --primer scripted:expert",
    "forks": f"train maze --preset cpu {_SMALL} --reward_funcs tests.release.record:letters --even_situations",
    "ppo": f"{_TOY} --algo ppo --roles a b b a --frozen_seats 3 --beta 0.1",
    "mix": f"{_TOY} --credit message --mix drills=0.5",
}
EVALUATION = "eval episodes --settings muted --episodes 4 --threads 1 --output_dir evaluation"


def letters(episode):
    """A reward that a random model earns unevenly."""
    return sum(len(turn.text) for turn in episode.turns) / 10


def _target(member):
    return member.final_target if member.is_alias else member


def _signature(function):
    return [[parameter.name, parameter.kind.name, parameter.required] for parameter in function.parameters]


def public_api():
    """Each public name, and each public member of its classes, with the parameters of those that have any."""
    loader = griffe.GriffeLoader(
        search_paths=[Path(package.__file__).parents[1] for package in (collabtrain, collabenvs)]
    )
    for package in ("collabtrain", "collabenvs"):
        loader.load(package)
    api = {}
    for module in PUBLIC_MODULES:
        for name in map(str, loader.modules_collection[module].exports):
            found, path = _target(loader.modules_collection[module][name]), f"{module}.{name}"
            api[path] = _signature(found) if found.is_function or found.is_class else None
            if name == "CollabConfig":  # its order is TRL's, and `commands` has its fields
                api[path] = None
            for member_name, member in found.all_members.items() if found.is_class else ():
                if not member_name.startswith("_"):
                    member = _target(member)
                    api[f"{path}.{member_name}"] = _signature(member) if member.is_function else None
    return api


def homes():
    """The module that defines each public name, which is where pickles and some programs look for it."""
    defined = {name: getattr(collabtrain, name) for name in collabtrain.__all__}
    modules = {name: getattr(value, "__module__", "") for name, value in defined.items()}
    return {name: module for name, module in modules.items() if module.startswith("collabtrain")}


def commands():
    """The flags of each command."""
    flags = {}

    def collect(parser, *unused):
        flags[command] = sorted(flag for action in parser._actions for flag in action.option_strings)

    for command in COMMANDS:
        with mock.patch.object(argparse.ArgumentParser, "print_help", collect), contextlib.suppress(SystemExit):
            main([command, "maze", "--help"])
    return flags


def games():
    return {
        f"{name}/{level}": {
            "settings": [setting.name for setting in dataclasses.fields(kind)],
            "presets": list(kind.presets),
            "scripts": list(kind.scripts),
            "prompts": list(kind.wording),
        }
        for name in registry.game_names()
        for level, kind in registry.game_levels(name).items()
    }


def _write_files():
    from tests import tiny

    tiny.model(hidden_size=16, intermediate_size=16, tie_word_embeddings=True).save_pretrained("base")
    tiny.tokenizer().save_pretrained("base")
    update = collabtrain.CollabTrainer.update

    def interrupted(trainer, *arguments):
        if trainer.state.global_step == 3:
            raise KeyboardInterrupt
        return update(trainer, *arguments)

    for name, command in RUNS.items():
        main([*command.split(), "--output_dir", name])
        with mock.patch.object(collabtrain.CollabTrainer, "update", interrupted), contextlib.suppress(SystemExit):
            main([*command.split(), "--output_dir", f"{name}-interrupted"])
    main(EVALUATION.split())


def move_root(folder, old, new):
    """An adapter names its base model by an absolute path."""
    for path in folder.rglob("*"):
        if path.suffix in (".json", ".md"):
            path.write_text(path.read_text().replace(old, new))


def record(folder):
    folder.mkdir()
    offered = {"api": public_api(), "homes": homes(), "commands": commands(), "games": games()}
    for name, entries in offered.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        (folder / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")
    scratch = Path(tempfile.mkdtemp())
    with contextlib.chdir(scratch):
        _write_files()
    for drawn in [*scratch.rglob("report.html"), *scratch.rglob("curve.png")]:  # large, and made from the rest
        drawn.unlink()
    move_root(scratch, str(scratch), ROOT_MARK)
    with tarfile.open(folder / "files.tar.xz", "w:xz") as archive:
        for path in sorted(scratch.iterdir()):
            archive.add(path, path.name)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    record(HERE.resolve() / sys.argv[1])
