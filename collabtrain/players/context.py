"""Refusing a task that is too long for a model, from its config and tokenizer alone."""

from collabtrain.errors import UsageError
from collabtrain.games.game import Game
from collabtrain.players.loading import PlayerLike, model_folder, names_a_model, recorded_base, trained_with
from collabtrain.players.trained_levels import has_limits_for

TURN_TOKENS = 24  # allowed around each further message, for the chat template and the game's words


def check_context(
    game: Game, name: PlayerLike, message_tokens: int | None = None, base_model: str | None = None
) -> None:
    """`name` is any player's. Only a local model's context is known; a fault in loading it is left to the loader."""
    if not isinstance(name, str) or not names_a_model(name):
        return
    prompts = list(game.longest_prompts())
    if not prompts:
        return

    from transformers import AutoConfig

    from collabtrain.models.chat import ChatEncoder
    from collabtrain.models.loading import load_tokenizer

    base = recorded_base(name)
    model = model_folder(name) if base is None else base_model or base
    try:
        config = AutoConfig.from_pretrained(model, trust_remote_code=False).get_text_config()
        tokenizer = load_tokenizer(model)
    except (OSError, ValueError):
        return
    tokenizer.model_max_length = 1 << 40  # or it warns of the very thing that is measured here
    encoder = ChatEncoder(tokenizer)
    context = getattr(config, "max_position_embeddings", None)
    trained = trained_with(name)
    recorded = trained.get("max_new_tokens", [None])[0] if has_limits_for(trained, game) else None
    budget = message_tokens or recorded or game.message_tokens
    for task, chat, messages in prompts:
        length = len(encoder.prompt(chat)) + messages * budget + (messages - 1) * TURN_TOKENS
        if context and length > context:
            raise UsageError(
                f"{task} needs {length} tokens with its messages, but the context of {name} holds {context}. "
                "Shorten it or leave it out, or choose a model with a longer context."
            )
