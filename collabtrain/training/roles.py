"""Which adapter plays each seat, and the frozen copies that partners and the KL term use."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict

from collabtrain.models.adapter_weights import carries_embeddings, load_weights
from collabtrain.models.adapters import DEFAULT, adapter_folder, adapter_names, copy_adapter

SHARED = "shared"


def seat_roles(roles: Sequence[str], frozen_seats: Sequence[int], seats: int) -> list[str]:
    """A frozen seat gets a role of its own, since the adapter that it shared would move."""
    return [f"frozen_{seat}" if seat in frozen_seats else role for seat, role in enumerate(roles or [SHARED] * seats)]


class Roles:
    """Every seat plays the default adapter until `split`, so a warm start teaches all the roles at once."""

    def __init__(self, model: PeftModel, seats: int) -> None:
        self.model = model
        self.names = [SHARED] * seats

    @property
    def adapters(self) -> list[str]:
        """By seat."""
        return adapter_names(self.names)

    @property
    def distinct(self) -> list[str]:
        return list(dict.fromkeys(self.adapters))

    def copies(self, label: str) -> list[str]:
        """By seat: the names of a frozen copy of the policy."""
        return [f"{label}_{self.distinct.index(adapter)}" for adapter in self.adapters]

    def split(self, names: Sequence[str], frozen_seats: Sequence[int]) -> None:
        self.names = list(names)
        for adapter in self.distinct:
            trainable = self.adapters.index(adapter) not in frozen_seats
            if adapter != DEFAULT:
                copy_adapter(self.model, DEFAULT, adapter, trainable)
            elif not trainable:
                self.model.set_requires_grad(adapter, False)

    def weights(self) -> dict[str, torch.Tensor]:
        """A copy of the default adapter's."""
        weights = get_peft_model_state_dict(self.model, adapter_name=DEFAULT, save_embedding_layers=False)
        return {name: weight.clone() for name, weight in weights.items()}

    def restore(self, seats: Iterable[int], weights: dict[str, torch.Tensor]) -> None:
        for adapter in {self.adapters[seat] for seat in seats}:
            set_peft_model_state_dict(self.model, weights, adapter_name=adapter)

    def keep(self, label: str) -> None:
        """Makes a frozen copy of the policy as it is now."""
        for adapter, name in dict(zip(self.adapters, self.copies(label), strict=True)).items():
            copy_adapter(self.model, adapter, name)

    def save(self, folder: Path) -> None:
        """Writes the policy as plain PEFT adapters, with any embeddings that it began with."""
        embeddings = True if carries_embeddings(self.model) else "auto"
        self.model.save_pretrained(folder, selected_adapters=self.distinct, save_embedding_layers=embeddings)

    def load(self, folder: Path | str, label: str | None = None, saved_roles: Sequence[str] | None = None) -> None:
        """Reads a saved policy into the policy or a copy of it, seat by seat."""
        targets = self.copies(label) if label else self.adapters
        for name, saved in dict(zip(targets, adapter_names(saved_roles or self.names), strict=True)).items():
            load_weights(self.model, adapter_folder(folder, saved), name)
