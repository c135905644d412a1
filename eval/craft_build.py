"""CRAFT's `build` with no team play shown: recipes/craft_build.yaml, from the adapter of `mini`.

Each part takes one thread. The recipe's warm start goes on from `FIRST_LESSON`.
`before` tests the team as `train` begins RL, and `after` its last step.
"""

from collections.abc import Sequence
from pathlib import Path

import yaml
from stages import imitated, reinforced, trainer_for
from training_runs import ONE_THREAD, RESULTS, keep_episodes, run_parts
from transfer_starts import last_step

from collabtrain import CollabTrainer, evaluate, load_game, load_player
from collabtrain.records.files import write_json

CONFIG = Path(__file__).parents[1] / "recipes" / "craft_build.yaml"
FIRST_LESSON = ("--warm_start_steps", 190, "--warm_start_optim", "adamw", "--warm_start_curriculum", "{}", "--seed", 42)
SETTINGS = yaml.safe_load(CONFIG.read_text())
GAME = load_game("craft", SETTINGS["level"], **SETTINGS["game_args"])


def _taught(runs: Path) -> Path:
    adapter = runs / "craft-build-lesson" / "warm_start" / "adapter"
    if adapter.exists():
        return adapter
    flags = ("--config", CONFIG, *FIRST_LESSON, "--init_adapter", last_step(runs, "craft"), *ONE_THREAD)
    return imitated(trainer_for("craft", "solo-taught", adapter.parents[1], *flags))


def _trainer(runs: Path) -> CollabTrainer:
    flags = ("--config", CONFIG, "--init_adapter", _taught(runs), "--log_completions", *ONE_THREAD)
    return trainer_for("craft", "solo-taught", runs / "craft-build", *flags)


def _test(stage: str, adapter: Path, runs: Path) -> None:
    player = load_player(str(adapter))
    player.name = stage
    folder = runs / f"craft-build-{stage}"
    results = evaluate(GAME, player, episodes=SETTINGS["test_episodes"], output_dir=folder, report=False)
    write_json(RESULTS / f"craft_build_{stage}.json", results)
    keep_episodes(f"craft_build_{stage}", folder)


def train(runs: Path, seeds: Sequence[int]) -> None:
    trainer = _trainer(runs)
    reinforced(trainer)
    write_json(RESULTS / "craft_build_log.json", {"log": trainer.state.log_history})


def before(runs: Path, seeds: Sequence[int]) -> None:
    _test("before", runs / "craft-build" / "start", runs)


def after(runs: Path, seeds: Sequence[int]) -> None:
    _test("after", runs / "craft-build" / "adapter", runs)


if __name__ == "__main__":
    run_parts(__doc__, {part.__name__: part for part in (train, before, after)}, seeds=(42,))
