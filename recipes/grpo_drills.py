"""Teach agents to act together in time on short drills, with GRPO.

    accelerate launch recipes/grpo_drills.py [--preset smoke|cpu|solo-taught|gpu] [--config FILE.yaml] [TRL's flags]

With no preset the hardware decides. docs/drills.md has the rules, and the settings for --game_args.
"""

from collabtrain import clear_errors, parse_arguments


def main() -> None:
    args, job = parse_arguments("drills")

    # These take many seconds to import, so a misspelt flag is refused first.
    from peft import LoraConfig

    from collabtrain import CollabTrainer, GapCallback, load_game, run

    game = load_game("drills", job.level, **job.game_args)
    peft_config = LoraConfig(**job.lora)  # from --lora_r, --lora_alpha, --lora_target_modules and the like

    # The model may also be one that you have loaded yourself.
    trainer = CollabTrainer(job.model_name_or_path, game, args, peft_config, reward_funcs=job.reward_funcs)
    trainer.add_callback(GapCallback(trainer, game, args.validation_episodes, seed=args.eval_seed))

    # `trainer.train()` would only train. This also tests each stage, and writes the summary and the report.
    run(trainer)


if __name__ == "__main__":
    with clear_errors():
        main()
