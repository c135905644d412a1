"""Records what a release writes, for the tests beside this file.

    PYTHONPATH=RELEASE:RELEASE/envs python tests/release/record.py NAME

RELEASE is a checkout of the released commit. A record is made once, and never changed.
"""

import contextlib
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import collabtrain
from collabtrain.cli import main

HERE = Path(__file__).parent
ROOT_MARK = "RECORDED_ROOT"  # stands for the folder that the files were written in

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
    "rows": f"train dataset --dataset_name rows.csv {_SMALL.partition(' --warm_start')[0]}",
}
EVALUATION = "eval episodes --settings muted --episodes 4 --threads 1 --output_dir evaluation"


def letters(episode):
    """A reward that a random model earns unevenly."""
    return sum(len(turn.text) for turn in episode.turns) / 10


def _write_files():
    from tests import tiny

    tiny.model(hidden_size=16, intermediate_size=16, tie_word_embeddings=True).save_pretrained("base")
    tiny.tokenizer().save_pretrained("base")
    lines = [f"Who runs pier {number}?,Pier {number} is run by Kim{number}.,Kim{number}" for number in range(60)]
    Path("rows.csv").write_text("\n".join(["question,context,answer", *lines]))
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
