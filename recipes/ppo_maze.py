"""Teach a pair of small models to solve the split maze together, with PPO.

    accelerate launch recipes/ppo_maze.py [--preset smoke|cpu|gpu] [--config FILE.yaml] [TRL's flags]

PPO is the same trainer with another kind of credit: a critic that sees the true state and what has been said.
docs/training.md lists its settings.
"""

from collabtrain import clear_errors, parse_arguments


def main() -> None:
    args, job = parse_arguments("maze", algo="ppo")

    # These take many seconds to import, so a misspelt flag is refused first.
    from peft import LoraConfig

    from collabtrain import CollabTrainer, GapCallback, load_game, run

    game = load_game("maze", job.level, **job.game_args)
    trainer = CollabTrainer(job.model_name_or_path, game, args, LoraConfig(**job.lora), reward_funcs=job.reward_funcs)
    trainer.add_callback(GapCallback(trainer, game, args.validation_episodes, seed=args.eval_seed))
    run(trainer)


if __name__ == "__main__":
    with clear_errors():
        main()
