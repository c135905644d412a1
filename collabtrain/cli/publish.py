"""Uploads an adapter with its card, settings, results and report, in one commit. The repository is private."""

from collections.abc import Sequence
from pathlib import Path

from collabtrain.cli.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser(prog="collabtrain publish", description=__doc__)
    parser.add_argument("source", metavar="RUN_OR_CHECKPOINT", type=Path)
    parser.add_argument("--repo_id", metavar="USER/NAME", required=True)
    parser.add_argument("--results", nargs="+", default=[], metavar="DIR", help="more evaluations of these weights")
    parser.add_argument("--dry_run", metavar="DIR", type=Path, help="write the files here, and upload nothing")
    parser.add_argument("--public", action="store_true", help="let anyone see the repository")
    parser.add_argument("--merge", action="store_true", help="full weights, for servers without LoRA")
    parser.add_argument("--dataset", action="store_true", help="the episodes of a run or evaluation, as a dataset")
    parser.add_argument(
        "--base_model",
        metavar="ID_OR_FOLDER",
        help="the Hub id of a base that was a folder or has moved; or a copy of a Hub base",
    )
    flags = parser.read(argv)

    from transformers.utils.logging import disable_progress_bar

    from collabtrain.hub.publish import publish
    from collabtrain.processes import prepare_process
    from collabtrain.terminal import say

    prepare_process()
    disable_progress_bar()
    where = publish(**vars(flags))
    say(f"Wrote {where}. Nothing was uploaded." if flags.dry_run else f"Published: {where}")
