"""`--push_to_hub`: checked before training, and carried out after it."""

from pathlib import Path

from collabtrain.errors import UsageError
from collabtrain.hub.publish import publish
from collabtrain.hub.upload import Repository, check_repo_id
from collabtrain.terminal import say
from collabtrain.training.config import CollabConfig


def check_push(model: str, args: CollabConfig) -> None:
    if not model or Path(model).exists():
        raise UsageError("--push_to_hub needs a base model from the Hub. Run `collabtrain publish --base_model` later.")
    repo_id = check_repo_id(args.hub_model_id, "--hub_model_id")
    Repository(repo_id, "model", args.hub_private_repo is False, args.hub_token).reserve()


def push(args: CollabConfig) -> str:
    try:
        url = publish(args.output_dir, args.hub_model_id, public=args.hub_private_repo is False, token=args.hub_token)
    except UsageError as error:
        error.add_note(f"The run is saved: retry with `collabtrain publish {args.output_dir} --repo_id USER/NAME`.")
        raise
    say(f"Published: {url}")
    return url
