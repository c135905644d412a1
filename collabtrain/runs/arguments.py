"""The training command line. It imports torch and TRL only once the flags are known to be spelt right."""

import ast
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from collabtrain.errors import refuse_unread

if TYPE_CHECKING:
    from collabtrain.runs.job_arguments import JobArguments
    from collabtrain.training.config import CollabConfig

# The dataclasses whose fields are the flags: the package, file and name of each.
_DECLARATIONS = (
    ("collabtrain", "training/config.py", "CollabConfig"),
    ("collabtrain", "runs/job_arguments.py", "JobArguments"),
    ("trl", "trainer/grpo_config.py", "GRPOConfig"),
    ("trl", "trainer/base_config.py", "_BaseConfig"),
    ("trl", "trainer/model_config.py", "ModelConfig"),
    ("transformers", "training_args.py", "TrainingArguments"),
)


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
        UsageError: For a misspelt flag, at once; otherwise for all faults of the settings together.

    Example:
        >>> args, job = parse_arguments("maze", ["--preset", "smoke", "--max_steps", "4"])
        >>> game = load_game("maze", job.level, **job.game_args)
    """
    argv = list(sys.argv[1:] if argv is None else argv)
    _refuse_misspelt(argv)

    from collabtrain.runs.settings import merge_settings
    from collabtrain.runs.values import read_flags

    return merge_settings(game, read_flags(argv), algo)


def declared_settings() -> set[str]:
    """The settings' names, read from the installed source, which takes a hundredth of the time of importing it.

    Empty if a declaration is not where it is expected. The real parser then finds a misspelling, only later.
    """
    names = set()
    for package, file, class_name in _DECLARATIONS:
        spec = find_spec(package)
        path = Path(spec.origin).parent / file if spec and spec.origin else None
        module = ast.parse(path.read_bytes()).body if path and path.is_file() else []
        declarations = [node for node in module if isinstance(node, ast.ClassDef) and node.name == class_name]
        if not declarations:
            return set()
        names |= {ast.unparse(node.target) for node in declarations[0].body if isinstance(node, ast.AnnAssign)}
    return names


def _refuse_misspelt(argv: Sequence[str]) -> None:
    names = declared_settings()
    if not names or {"-h", "--help"} & set(argv):
        return
    flags = [word.partition("=")[0] for word in argv if word.startswith("--") and " " not in word.partition("=")[0]]
    spelt_right = {"", *names, *(f"no_{name}" for name in names)}
    misspelt = [flag for flag in flags if flag[2:].replace("-", "_") not in spelt_right]
    refuse_unread(misspelt, [f"--{name}" for name in sorted(names)])
