"""Making a player of what a user gives: a name as the command line spells it, or a function."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from collabtrain.errors import UsageError, first_line
from collabtrain.players import Player, Sampling, Scripted
from collabtrain.players.function import ChatFunction, FunctionPlayer, import_player
from collabtrain.players.human import Human
from collabtrain.records import TrainedWith
from collabtrain.records.files import read_json

TRAINED_WITH = "collabtrain.json"  # beside an adapter's weights: the game and sampling that it was trained with
_ADDRESS = re.compile(r"[\w./-]+:[\w.]+")

PlayerLike = Player | ChatFunction | str  # whatever `load_player` takes


def names_a_model(given: PlayerLike) -> bool:
    """Whether it is the folder or the Hub id of a model or an adapter."""
    if not isinstance(given, str) or given == "human" or given.partition(":")[0].lower() in ("scripted", "openai"):
        return False
    return Path(given).exists() or not _ADDRESS.fullmatch(given)


def model_folder(name: str) -> str:
    """A run folder means its best adapter. One that we published is fetched; other Hub ids stay as they are."""
    folder = Path(name)
    if _from_hub(name, TRAINED_WITH) and _from_hub(name, "adapter_config.json"):
        from huggingface_hub import snapshot_download

        try:
            return snapshot_download(name, ignore_patterns=["results/*", "report.html"])
        except Exception as error:  # the Hub's client lets its HTTP library's errors through
            raise UsageError(f"Cannot fetch {name}: {first_line(error).rstrip('.')}. Check your network.") from error
    if (folder / "adapter" / "adapter_config.json").exists():
        return str(folder / "adapter")
    if folder.exists() and not any((folder / file).exists() for file in ("adapter_config.json", "config.json")):
        checkpoints = sorted(path.name for path in folder.glob("checkpoint-*"))
        fix = f"If the run is unfinished, name a checkpoint, such as {folder / checkpoints[-1]}." if checkpoints else ""
        cause = f"{name} is no run, checkpoint, adapter or model: it has no adapter_config.json or config.json."
        raise UsageError(f"{cause} {fix}".strip())
    return name


def trained_with(name: str) -> TrainedWith:
    """What an adapter was trained with; empty for any other player."""
    path = Path(model_folder(name), TRAINED_WITH) if Path(name).is_dir() else _from_hub(name, TRAINED_WITH)
    return cast(TrainedWith, read_json(path)) if path and path.exists() else {}


def recorded_base(name: str) -> str | None:
    """The base model that a player's adapter names: empty if it names none, and None if the player is no adapter."""
    if not names_a_model(name):
        return None
    from collabtrain.models.loading import adapter_config, is_adapter

    folder = model_folder(name)
    return (adapter_config(folder).base_model_name_or_path or "") if is_adapter(folder) else None


def _from_hub(name: str, file: str) -> Path | None:
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or Path(name).exists():
        return None
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception:  # most models have no such file; if the fault is another, loading the model will name it
        return None


def read_fixed_seats(entries: Sequence[str], seats: int) -> dict[int, str]:
    """The player of each seat, from entries like `0=scripted:expert`."""
    fixed: dict[int, str] = {}
    for entry in entries:
        seat, _, name = (part.strip() for part in entry.partition("="))
        if seat not in map(str, range(seats)) or not name or int(seat) in fixed:
            raise UsageError(f"--fixed_seats takes SEAT=PLAYER, for seats 0 to {seats - 1} once each, not {entry!r}.")
        fixed[int(seat)] = name
    return fixed


def load_player(
    name: PlayerLike,
    temperature: float = 0.0,
    max_new_tokens: int | None = None,
    thinking_tokens: tuple[int, ...] | None = None,
    *,
    base_model: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    load_in_4bit: bool = False,
    **endpoint_options: Any,
) -> Player:
    """Loads a player by the name that the command line would give it, or makes one of a function.

    Args:
        name: A model's or an adapter's Hub id; a model, run, checkpoint or adapter folder; `scripted:NAME`;
            `openai:MODEL@BASE_URL`; `module:function`; or `human`. Or the function itself, plain or `async`, from a
            chat (a list of `{"role": ..., "content": ...}`) to a text. A `Player` is returned as it is.
        temperature: 0 takes the likeliest token.
        max_new_tokens: The most tokens in a message. By default the adapter's own limit on the levels that it was
            trained on, or else the level's, which is larger in the evaluation of a model that was not trained on it.
            A function is by default cut off only where the length is a rule of the game.
        thinking_tokens: A budget of private thinking for each seat, or one for all. By default as the adapter was
            trained, or else none.
        base_model: The Hub id or folder of an adapter's base model, in place of the one that it records.
        device: Of a local model, such as "cpu", "cuda:1" or "mps". By default a CUDA GPU, or else the CPU.
        dtype: Of a local model: "float32", "bfloat16" or "float16". By default bf16 on a GPU that has it, or else fp32.
        load_in_4bit: Whether bitsandbytes quantises a local model.
        **endpoint_options: For an endpoint: `concurrency`, `timeout`, `retries`, `reasoning_effort`, and
            `extra_body`, a mapping of further fields for each request. An `async` function takes `concurrency`.

    Returns:
        A player that can take any seat. An adapter with roles plays each seat with that seat's role.

    Raises:
        UsageError: If it cannot be loaded, or would not play as it does under plain PEFT.

    Example:
        ```python
        from collabtrain import evaluate, load_game, load_player

        results = evaluate(load_game("maze"), load_player("scripted:expert"), episodes=10)
        brief = load_player(lambda chat: chat[-1]["content"], max_new_tokens=20)
        ```
    """
    if not 0 <= temperature < float("inf"):
        raise UsageError(f"The temperature must be 0 or more, not {temperature}.")
    if (max_new_tokens is not None and max_new_tokens < 1) or min(thinking_tokens or [0]) < 0:
        raise UsageError("max_new_tokens must be at least 1, and thinking_tokens at least 0.")
    if base_model and (not isinstance(name, str) or recorded_base(name) is None):
        raise UsageError(f"{name} is no adapter, and only an adapter has a base. Leave out --base_model.")
    sampling = Sampling(temperature, max_new_tokens, tuple(thinking_tokens or [0]))
    concurrency = endpoint_options.get("concurrency", 16)
    if not isinstance(name, str):
        return _from_code(name, None, sampling, concurrency)
    kind, _, rest = name.partition(":")
    if kind.lower() == "scripted":
        return Scripted(rest.lower())
    if kind.lower() == "openai":
        from collabtrain.players.endpoint import Endpoint

        if not (parts := re.fullmatch(r"(.+?)@(https?://.+)", rest)):
            example = "openai:qwen@http://localhost:8000/v1"
            raise UsageError(f"Spell an endpoint as openai:MODEL@BASE_URL, such as {example}.")
        return Endpoint(parts[1], parts[2], sampling, **endpoint_options)
    if name == "human":
        return Human()
    if not names_a_model(name):
        return _from_code(import_player(name), name, sampling, concurrency)

    from collabtrain.models.adapters import adapter_names
    from collabtrain.models.playing import load_for_play
    from collabtrain.models.precision import place
    from collabtrain.players.local import seat_model

    trained = trained_with(name)
    adapters = adapter_names(trained.get("roles", [""]))
    sampling = replace(sampling, thinking_tokens=tuple(thinking_tokens or trained.get("thinking_tokens", [0])))
    budgets = trained.get("max_new_tokens", [None])
    by_seat = [replace(sampling, max_new_tokens=max_new_tokens or budget) for budget in budgets]
    model, tokenizer = load_for_play(model_folder(name), adapters, base_model, *place(device, dtype, load_in_4bit))
    trained = trained or _record_of_role(name)
    return seat_model(model, tokenizer, name, adapters, by_seat, trained=trained, limit_is_recorded=not max_new_tokens)


def _from_code(code: object, address: str | None, sampling: Sampling, concurrency: int) -> Player:
    if isinstance(code, Player):
        if not isinstance(code, Hashable):
            raise UsageError(f"Players are told apart by identity, so {code.name} needs @dataclass(eq=False).")
        return code
    if isinstance(code, type):
        raise UsageError(f"The player {code.__name__} is a class. Give an object of it.")
    if not callable(code):
        shown = address or f"{code!a:.60}"
        raise UsageError(f"{shown} is no player. Give a name as a str, a function from a chat to a text, or a Player.")
    return FunctionPlayer(code, address, sampling, concurrency)


def _record_of_role(name: str) -> TrainedWith:
    """A role's folder lies in that of its adapter, which holds the record of all roles."""
    folder = Path(name).resolve()
    record = folder.parent / TRAINED_WITH
    return cast(TrainedWith, read_json(record)) if folder.name.startswith("role_") and record.exists() else {}
