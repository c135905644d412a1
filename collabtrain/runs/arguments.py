"""The training command line. Its page of help needs neither torch nor TRL, which take seconds to import."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from collabtrain.terminal import say
from collabtrain.training.flag_names import refuse_misspelt

if TYPE_CHECKING:
    from collabtrain.runs.job_arguments import JobArguments
    from collabtrain.training.config import CollabConfig

_PAGE = """\
usage: collabtrain train {game} [--preset NAME] [--config FILE.yaml] [flags]

Trains a LoRA adapter. A flag beats the config file, which beats the preset.

job:
  --preset NAME                  {presets}
                                 default: gpu if there is one, and otherwise cpu
  --config FILE.yaml             any flags, without their dashes
  --output_dir DIR               default: a folder under runs/, named for the game and the preset
  --resume_from_checkpoint       go on with the run in --output_dir
  --probe                        measure the untrained model and one step's cost, then stop
  --seed N                       of training; validation and test tasks stay the same

model:
  --model_name_or_path MODEL     a Hub id or a folder
  --init_adapter ADAPTER         a run, checkpoint, adapter or Hub id to begin from
  --lora_r N                     the adapter's rank
  --load_in_4bit                 quantise the base model (QLoRA)

game:
  --level NAME                   {levels}
  --game_args JSON               the game's settings
  --prompts FILE.yaml            replaces the game's wording
  --dataset_name FILE_OR_HUB_ID  the rows of a game that reads a dataset
  --views COLUMN...              the column that each agent sees
  --answer COLUMN|none           the column with the right answer, or none for a teacher's answers
  --teacher PLAYER               any player, for --answer none; default: the base model
  --program MODULE:FUNC          your own agents, on an OpenAI client; see docs/programs.md
  --agent NAME=PLAYER...         fixes those of its agents

reinforcement learning:
  --algo grpo|ppo                group baselines, or a critic
  --credit NAME                  a message's reward under GRPO: episode, message, listener or twin
  --reward_funcs MODULE:FUNC...  your own rewards
  --max_steps N                  steps of training
  --learning_rate X              its peak
  --tasks_per_step N             start states in a step
  --num_generations N            rollouts from each start state: the size of a group
  --max_completion_length N      tokens in a message
  --beta X                       the weight of the KL penalty
  --solo_share X                 the share of tasks played alone, to keep the solo skill
  --roles NAME...                a name for each agent; each name gets an adapter
  --warm_start_steps N           supervised fine-tuning on demonstrations, before RL

evaluation and output:
  --eval_steps N                 steps between validations
  --save_steps N                 steps between checkpoints
  --validation_episodes N        tasks in each validation
  --test_episodes N              tasks in the tests before and after training
  --report_to TRACKER...         such as wandb, trackio or tensorboard
  --push_to_hub                  publish the adapter at the end, as --hub_model_id

speed and memory:
  --tokens_per_batch N           tokens in one forward and backward pass
  --use_vllm false               do without vLLM, the default on a GPU that has it
  --threads N                    CPU threads of each process

--help-all lists every flag, with those of TRL's GRPOConfig that work here."""


def parse_arguments(
    game: str, argv: Sequence[str] | None = None, algo: str = "grpo"
) -> tuple["CollabConfig", "JobArguments"]:
    """Reads a training command's flags, and merges them with its config file and preset as `load_settings` does.

    Args:
        game: An installed game, or `module:Class`. Its presets are the ones on offer.
        argv: The flags. Default: this program's.
        algo: "grpo" or "ppo", unless a flag or the config file says otherwise.

    Returns:
        The trainer's `CollabConfig`, and the job's other settings: `model_name_or_path`, `level`, `game_args`,
        `reward_funcs`, and `lora`, which holds the keywords of `LoraConfig`.

    Raises:
        UsageError: For all misspelt flags together, or else for all faults of the settings.

    Example:
        >>> args, job = parse_arguments("maze", ["--preset", "smoke", "--max_steps", "4"])
        >>> game = load_game("maze", job.level, **job.game_args)
    """
    argv = list(sys.argv[1:] if argv is None else argv)
    if {"-h", "--help"} & set(argv):
        say(help_page(game))
        raise SystemExit(0)
    refuse_misspelt(argv)

    from collabtrain.runs.flags import read_flags
    from collabtrain.runs.settings import merge_settings

    return merge_settings(game, read_flags(argv), algo)


def help_page(game: str | None = None) -> str:
    """The flags that people set. With a game, it names that game's presets and levels."""
    if game is None:
        listed = "`collabtrain games` lists them"
        return _PAGE.format(game="GAME", presets=listed, levels=listed)

    from collabtrain.games.registry import game_levels

    levels = game_levels(game)
    presets = next(iter(levels.values())).presets
    return _PAGE.format(game=game, presets=", ".join([*presets, "none"]), levels=", ".join(levels))
