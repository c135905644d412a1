"""`collabtrain train GAME`: a recipe's job, from the installed package."""

from collections.abc import Sequence

from collabtrain.errors import UsageError
from collabtrain.runs.arguments import parse_arguments


def main(argv: Sequence[str]) -> None:
    if not argv or argv[0].startswith("-"):
        if {"-h", "--help"} & set(argv):
            print("usage: collabtrain train GAME [--algo grpo|ppo] [--preset P] [--config FILE.yaml] [flags]")
            print("`collabtrain train GAME --help` lists the flags.")
            return
        raise UsageError("Name a game first: collabtrain train GAME. `collabtrain games` lists them.")

    args, job = parse_arguments(argv[0], argv[1:])

    from peft import LoraConfig

    from collabtrain import CollabTrainer, GapCallback, load_game, run

    game = load_game(argv[0], job.level, **job.game_args)
    trainer = CollabTrainer(job.model_name_or_path, game, args, LoraConfig(**job.lora), reward_funcs=job.reward_funcs)
    trainer.add_callback(GapCallback(trainer, game, args.validation_episodes, seed=args.eval_seed))
    run(trainer)
