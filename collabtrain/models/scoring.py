"""Log-probabilities of given tokens, with gradients. Only the positions asked for reach the vocabulary."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from collabtrain.models.tree import PrefixTree, tree_inputs


def token_logprobs(
    model: Any, ids: torch.Tensor, present: torch.Tensor, wanted: torch.Tensor, temperature: float, tree: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """The log-probability of each `wanted` token and the entropy there, shaped like `ids` and zero elsewhere.

    Rows are padded on the right, and `present` marks their tokens. `model` may be wrapped for distribution.
    """
    rows, columns = wanted.nonzero(as_tuple=True)
    if tree:
        inputs, node_at = _as_tree(ids, wanted)
        places, place_of_token = node_at[rows, columns - 1].unique(return_inverse=True)
    else:
        inputs = {"input_ids": ids, "attention_mask": present, "use_cache": False}
        places, place_of_token = rows * ids.shape[1] + columns - 1, torch.arange(len(rows), device=ids.device)
    with _projecting_only(model, places):
        logits = model(**inputs).logits[0]
    log_softmax = (logits if temperature == 1 else logits.float() / temperature).log_softmax(-1, dtype=torch.float32)
    with torch.no_grad(), torch.autocast(ids.device.type, enabled=False):
        entropy = -torch.einsum("pv,pv->p", log_softmax.exp(), log_softmax)
    zeros = log_softmax.new_zeros(ids.shape)
    return (
        zeros.index_put((rows, columns), log_softmax[place_of_token, ids[rows, columns]]),
        zeros.index_put((rows, columns), entropy[place_of_token]),
    )


def _as_tree(ids: torch.Tensor, wanted: torch.Tensor) -> tuple[dict[str, Any], torch.Tensor]:
    # Nothing depends on a row's last wanted token or on what follows it.
    lengths = (wanted * torch.arange(ids.shape[1], device=ids.device)).amax(1).clamp(min=1).tolist()
    sequences = [row[:length] for row, length in zip(ids.tolist(), lengths, strict=True)]
    tree, paths, places = PrefixTree(), [[] for _ in sequences], []  # type: ignore[var-annotated]
    node_at = torch.zeros(ids.shape, dtype=torch.long)
    for row in sorted(range(len(sequences)), key=sequences.__getitem__):
        known = len(tree)
        path = tree.extend(paths[row], sequences[row])
        places += [(row, position) for position, node in enumerate(path) if node >= known]
        node_at[row, : len(path)] = torch.tensor(path)
    return tree_inputs(tree, places, paths, ids.device), node_at.to(ids.device)


@contextmanager
def _projecting_only(model: Any, places: torch.Tensor) -> Iterator[None]:
    """Selects hidden states just before the output layer, so the model's own scaling of logits still applies."""
    head = getattr(model, "module", model).get_output_embeddings()
    hook = head.register_forward_pre_hook(lambda _, inputs: (inputs[0].flatten(0, 1)[places][None],))
    try:
        yield
    finally:
        hook.remove()
