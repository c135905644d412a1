"""Counting what a job spends on endpoints, whichever of its players they are."""

from collections import Counter
from pathlib import Path
from typing import cast

from collabtrain import processes
from collabtrain.records import ApiUsage
from collabtrain.records.files import read_json, write_json

USAGE = "api_usage.json"

_spent: Counter[str] = Counter()  # by this process


def count(input_tokens: int, output_tokens: int) -> None:
    """One request that was answered."""
    _spent.update(requests=1, input_tokens=input_tokens, output_tokens=output_tokens)


def total(*usages: ApiUsage | None) -> ApiUsage | None:
    """None if nothing was spent."""
    known = [cast(dict[str, int], usage) for usage in usages if usage]
    summed = {name: sum(usage.get(name, 0) for usage in known) for name in ApiUsage.__annotations__}
    return cast(ApiUsage, summed) if summed["requests"] else None


class Meter:
    """Counts from when it is made. A job's folder keeps the count, so that a resumed job adds to it."""

    def __init__(self, folder: Path | None) -> None:
        self._file = folder and folder / USAGE
        self._counted = _spent.copy()
        self.usage: ApiUsage | None = None

    def update(self) -> None:
        """All processes call this."""
        new, self._counted = _spent - self._counted, _spent.copy()
        spent = total(*processes.from_all(cast(ApiUsage, dict(new))))
        if self._file and self.usage is None:
            self.usage = processes.on_first(_stored, self._file)
        self.usage = total(self.usage, spent)
        if self._file and self.usage and spent:
            processes.on_first(write_json, self._file, dict(self.usage))


def _stored(file: Path) -> ApiUsage | None:
    return cast(ApiUsage, read_json(file)) if file.exists() else None
