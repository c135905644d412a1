"""Talking to the Hub. Everything goes up in one commit, so a failure leaves a repository as it was."""

import fnmatch
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, ModelCard, get_token
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id

from collabtrain.errors import UsageError, first_line
from collabtrain.players.loading import TRAINED_WITH
from collabtrain.terminal import say

# What an earlier publication may have left. It must not stand beside other weights.
_OURS = (
    "results/*",
    "role_*/*",
    "report.html",
    "training.yaml",
    "adapter_*",
    "model*.safetensors*",
    "config.json",
    "generation_config.json",
    "summary.json",
    "results.json",
)
_COMMIT = "Upload with collabtrain"
_COMMIT_WITH_EPISODES = "Publish with collabtrain"  # of releases whose cards and reports showed tasks and messages


def check_repo_id(repo_id: str | None, flag: str = "--repo_id") -> str:
    try:
        validate_repo_id(repo_id)
    except ValueError:
        repo_id = None
    if not repo_id or "/" not in repo_id:
        raise UsageError(f"{flag} must look like USER/NAME, in letters, digits, '-', '_' and '.'.")
    return repo_id


def licence_of(model: str) -> dict[str, str]:
    """The licence keys of a base model's card."""
    try:
        data = ModelCard.load(model, ignore_metadata_errors=True).data.to_dict()
    except Exception:  # the Hub's client lets its HTTP library's errors through
        say(f"Cannot fetch the card of {model}, so its licence is given as unknown.")
        data = {}
    return {"license": "unknown"} | {
        key: data[key] for key in ("license", "license_name", "license_link") if key in data
    }


class Repository:
    def __init__(self, repo_id: str, kind: str, public: bool, token: str | None) -> None:
        """Fails now if the token or the repository will not do, and changes nothing."""
        self.repo_id = repo_id
        self.kind = kind
        self.public = public
        self.token = token or get_token()
        if not self.token:
            raise UsageError("Publishing needs a Hub token with write access. Run `hf auth login`, or set HF_TOKEN.")
        self.api = HfApi(token=self.token)
        with self._explained():
            account = self.api.whoami()
            try:
                info: Any = self.api.repo_info(repo_id, repo_type=kind)
            except RepositoryNotFoundError:
                info = None
        if ((account.get("auth") or {}).get("accessToken") or {}).get("role") == "read":
            raise UsageError(
                "Your Hub token is read-only. Run `hf auth login` with one that may write, or set HF_TOKEN."
            )
        self.files = [sibling.rfilename for sibling in info.siblings or []] if info else []
        self.is_private = info.private if info else True
        if not self.is_private and not public:
            raise UsageError(f"{repo_id} exists and is public. Say that you mean to publish in public, or rename it.")
        if set(self.files) - {".gitattributes"} and TRAINED_WITH not in self.files:
            raise UsageError(f"{repo_id} holds files that collabtrain did not publish. Choose another name.")
        if public and self.is_private and kind == "model" and TRAINED_WITH in self.files:
            with self._explained():  # a repository that turns public shows its earlier commits too
                commits = self.api.list_repo_commits(repo_id)
            if any(commit.title == _COMMIT_WITH_EPISODES for commit in commits):
                raise UsageError(
                    f"{repo_id} has a commit from an earlier release, whose card and report may show your data. "
                    "To publish in public, choose another name."
                )

    def reserve(self) -> None:
        """Proves the right to write. The Hub tells that only of a repository that exists, so a private one is made."""
        with self._explained():
            self.api.create_repo(self.repo_id, private=True, repo_type=self.kind, exist_ok=True)
            self.api.auth_check(self.repo_id, repo_type=self.kind, write=True)

    def upload(self, folder: Path) -> str:
        """Returns the repository's address."""
        files = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
        stale = [
            name
            for name in self.files
            if name not in files and any(fnmatch.fnmatch(name, pattern) for pattern in _OURS)
        ]
        operations: list[Any] = [
            *map(CommitOperationDelete, stale),
            *(CommitOperationAdd(name, path) for name, path in files.items()),
        ]
        with self._explained():
            # The commit checks the card too, but by then the repository exists.
            self.api._validate_yaml(files["README.md"].read_text(encoding="utf-8"), repo_type=self.kind)
            url = self.api.create_repo(self.repo_id, private=True, repo_type=self.kind, exist_ok=True)
            self.api.create_commit(self.repo_id, operations, commit_message=_COMMIT, repo_type=self.kind)
            if self.public and self.is_private:
                self.api.update_repo_settings(self.repo_id, private=False, repo_type=self.kind)
        return str(url)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the Hub's client lets its HTTP library's errors through
            status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
            said = getattr(error, "server_message", None) or first_line(error)
            if isinstance(error, ValueError):  # the card's faults follow on further lines
                said = str(error)
            said = re.sub(r"\s+", " ", said).rstrip(". ")
            fix = {
                401: "Your token is not valid: run `hf auth login`.",
                403: "Check the name, and that your token may write there.",
            }.get(status or 0, "Nothing is half published, so it is safe to try again.")
            said = f"the Hub answered {status}: {said}" if status else said
            raise UsageError(f"Cannot publish {self.repo_id}: {said.replace(str(self.token), '...')}. {fix}") from error
