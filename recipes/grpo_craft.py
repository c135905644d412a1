"""Teach three directors and a builder to build a block structure together, with GRPO.

    accelerate launch recipes/grpo_craft.py [--preset smoke|cpu|solo-taught|gpu] [--config FILE.yaml] [TRL's flags]

With no preset the hardware decides. docs/craft.md says how to train, freeze or script the builder and the directors.
"""

from collabtrain import clear_errors, parse_arguments


def main() -> None:
    args, job = parse_arguments("craft")

    # These take many seconds to import, so a misspelt flag is refused first.
    from peft import LoraConfig

    from collabtrain import CollabTrainer, GapCallback, load_game, run

    game = load_game("craft", job.level, **job.game_args)
    peft_config = LoraConfig(**job.lora)  # from --lora_r, --lora_alpha, --lora_target_modules and the like

    # The model may also be one that you have loaded yourself.
    trainer = CollabTrainer(job.model_name_or_path, game, args, peft_config, reward_funcs=job.reward_funcs)
    trainer.add_callback(GapCallback(trainer, game, args.validation_episodes, seed=args.eval_seed))

    # `trainer.train()` would only train. This also tests each stage, and writes the summary and the report.
    run(trainer)


if __name__ == "__main__":
    with clear_errors():
        main()
