"""The manual's snippets, run in order on a tiny model and with tiny budgets."""

import functools
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import collabtrain
from collabtrain import UsageError
from collabtrain.cli import main
from collabtrain.cli.options import Parser
from collabtrain.games import registry
from tests.training.test_runs import read

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
YOUR_TASK = ROOT / "docs" / "your-task.md"
MODELS = re.compile(r"HuggingFaceTB/SmolLM2-135M-Instruct|Qwen/Qwen3-1.7B")
BUDGET = {"max_steps": 1, "tasks_per_step": 2, "num_generations": 2, "max_completion_length": 2, "hard_share": 0}
BUDGET |= {"warm_start_steps": 1, "warm_start_batch_size": 3, "validation_episodes": 1, "test_episodes": 2}
# These need a server, a person, another JAX, several processes, vLLM or several runs, as other tests have.
ONLY_PARSED = re.compile(
    r"openai:|\bplay\b|alem|--config_file|vllm|rollout_server|--group|structures_dataset|runs/(a|s1)\b"
)


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = [line for block in snippets(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    lines = [re.sub(r" \[[^\]]*\]", "", line) for line in lines]  # optional parts
    return [
        words for line in lines if (words := shlex.split(line, comments=True))[:1] in (["collabtrain"], ["accelerate"])
    ]


class Parsed(Exception):
    pass


def parse_only(words, monkeypatch):
    if words[0] == "accelerate":
        assert all((ROOT / word).exists() for word in words if word.startswith("recipes/"))
        script = next((word for word in words if word.endswith(".py")), None)
        if script:
            game = Path(script).stem.partition("_")[2]
            collabtrain.parse_arguments(game, [*words[words.index(script) + 1 :], "--threads", "1"])
            return
        words = words[words.index("collabtrain") :]

    def stop_after(parser, argv, read=Parser.read):
        read(parser, argv)
        raise Parsed

    with monkeypatch.context() as patch, pytest.raises(Parsed):
        patch.setattr(Parser, "read", stop_after)
        main(words[1:])


def run_command(words, model, monkeypatch):
    if ONLY_PARSED.search(" ".join(words)):
        return parse_only(words, monkeypatch)
    words = [str(ROOT / word) if word.startswith("recipes/") else MODELS.sub(model, word) for word in words]
    words = [{"PLAYER": "scripted:expert", "OTHER": "scripted:silent"}.get(word, word) for word in words]
    if words[0] == "accelerate" or words[1] == "train":
        no_scripts = re.search("dataset|parcel", " ".join(words))
        words += ["--twin_steps", "1"] if no_scripts and "--program" not in words else []
        budget = {name: value for name, value in BUDGET.items() if not (no_scripts and name == "warm_start_steps")}
        words += [
            "--model_name_or_path",
            model,
            "--threads",
            "1",
            *(f"--{name}={value}" for name, value in budget.items()),
        ]
    elif words[1] == "eval":
        words += ["--episodes", "2", "--threads", "1", "--max_new_tokens", "2"]
    elif words[1] == "publish":
        words += ["--base_model", "some/base"]
    if words[0] == "accelerate":  # one process, as it launches by default
        monkeypatch.setattr(sys, "argv", words[2:])
        runpy.run_path(words[2], run_name="__main__")
    else:
        main(words[1:])


@pytest.fixture(scope="module")
def maze_run(llama_folder, tmp_path_factory):
    """What `make train` leaves."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("manual"))
        run_command(["accelerate", "launch", "recipes/grpo_maze.py"], llama_folder, patch)
    return folder / "runs" / "maze-cpu"


@pytest.fixture
def workplace(llama_folder, tmp_path, monkeypatch):
    from collabenvs.maze import MapMaze

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(MapMaze, "message_limit", 4)  # a random model would babble through all 50
    monkeypatch.setattr("collabtrain.hub.publish.licence_of", lambda model: {"license": "mit"})
    (tmp_path / "runs").mkdir()
    (tmp_path / "recipes").symlink_to(ROOT / "recipes")
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if page != YOUR_TASK], ids=lambda page: page.name)
def test_a_pages_snippets_run(page, workplace, maze_run, llama_folder, monkeypatch):
    for number, words in enumerate(commands(page)):
        if words[0] == "accelerate" or words[1] == "train":  # alternatives, which would share a folder
            (workplace / "runs").rename(workplace / f"runs-{number}")
            (workplace / "runs").mkdir()
        elif not (workplace / "runs" / "maze-cpu").exists():
            (workplace / "runs" / "maze-cpu").symlink_to(maze_run)
        run_command(words, llama_folder, monkeypatch)

    def config(kind=collabtrain.CollabConfig, **settings):
        budget = {name: value for name, value in BUDGET.items() if name != "warm_start_steps" or name in settings}
        return kind(**settings | budget)

    monkeypatch.setattr(collabtrain, "CollabConfig", config, raising=False)
    monkeypatch.setattr(
        collabtrain, "GapCallback", functools.partial(collabtrain.GapCallback, episodes=1), raising=False
    )
    for code in snippets(page, "python"):
        exec(MODELS.sub(llama_folder, code), {})


def test_the_tutorials_games_need_no_other_code(workplace, llama_folder, monkeypatch):
    folder = ROOT / "docs" / "tutorial"
    assert len((folder / "lockpick.py").read_text().splitlines()) < 100
    with pytest.raises(UsageError, match="Unknown game"):
        collabtrain.load_game("lockpick")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", workplace / "site", folder]
    subprocess.run(install, check=True)
    monkeypatch.syspath_prepend(workplace / "site")
    for name in ("parcel.py", "relay.py"):
        shutil.copy(folder / name, workplace / "site")
    for words in commands(YOUR_TASK):
        run_command(words, llama_folder, monkeypatch)
    for code in snippets(YOUR_TASK, "python"):
        exec(code, {})
    for name in ("parcel-eval", "relay"):
        assert read(workplace / "runs" / name / "results.json")["floor"] == "no-talk floor"
    results = read(workplace / "runs" / "lockpick-eval" / "results.json")
    assert results["game"] == "lockpick" and results["gap"] and results["scores"]["cross_1_1"]["mean"] == 1
    assert "Cross-play" in (workplace / "runs" / "lockpick-eval" / "report.html").read_text()

    # Not installed, it goes by module:Class, and its report must find it again by that name.
    sys.path[0] = str(folder)
    registry._address.cache_clear()
    main(["eval", "scripted:expert", "--game", "lockpick:Lockpick", "--episodes", "30", "--output_dir", "plain"])
    results = read(workplace / "plain" / "results.json")
    assert results["game"] == "lockpick:Lockpick" and results["lead"]["low"] > 0.2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor
