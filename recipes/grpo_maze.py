"""Two small models learn to solve the split maze together. Copy this script to change any part of it.

    accelerate launch recipes/grpo_maze.py [--preset smoke|cpu|cpu-long|gpu] [--config FILE.yaml] [flags]

With no preset the hardware decides. --help lists the main flags.
"""

from peft import LoraConfig

from collabtrain import CollabTrainer, GapCallback, clear_errors, load_game, parse_arguments, run


def main() -> None:
    # `args` is a CollabConfig, which extends TRL's GRPOConfig. `job` names the model and the game.
    args, job = parse_arguments("maze")

    # Model: a Hub id, a folder, or a model that you have loaded yourself.
    model = job.model_name_or_path

    # Game: it takes the place of a dataset and a reward function.
    game = load_game("maze", job.level, **job.game_args)

    # Config of the adapter, from --lora_r, --lora_alpha, --lora_target_modules and the like.
    peft_config = LoraConfig(**job.lora)

    # Trainer. The callback logs solo and team scores on validation tasks, and keeps the best step.
    trainer = CollabTrainer(model=model, game=game, args=args, peft_config=peft_config, reward_funcs=job.reward_funcs)
    trainer.add_callback(GapCallback(trainer, game))

    # `trainer.train()` would only train. This also tests each stage, and writes the adapter and the report.
    run(trainer)


if __name__ == "__main__":
    with clear_errors():
        main()
