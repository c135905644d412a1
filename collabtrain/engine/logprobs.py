"""Log-probabilities of given tokens, with gradients. Only the positions asked for reach the vocabulary."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from peft import PeftModel
from torch.nn.utils.rnn import pad_sequence

from collabtrain.engine.prefixes import PrefixTree
from collabtrain.engine.tree import last_mlp_only_at, tree_inputs, use_trees
from collabtrain.episode import Tokens
from collabtrain.errors import UsageError
from collabtrain.models.methods import base_change

WIDE_LINES = 64  # of logits, that are in fp32 at once


def token_logprobs(
    model: torch.nn.Module,
    ids: torch.Tensor,
    present: torch.Tensor,
    wanted: torch.Tensor,
    temperature: float,
    tree: bool,
) -> torch.Tensor:
    """The log-probability of each `wanted` token, shaped like `ids` and zero elsewhere.

    Rows are padded on the right, and `present` marks their tokens. `model` may be wrapped for distribution.
    """
    rows, columns = wanted.nonzero(as_tuple=True)
    logits, line_of_token = _predictions(model, ids, present, wanted, tree)
    logprobs = _Logprobs.apply(logits, line_of_token, ids[rows, columns], temperature)
    return logprobs.new_zeros(ids.shape).index_put((rows, columns), logprobs)


class _Logprobs(torch.autograd.Function):
    """Of tokens in their lines of logits. It widens a few lines at a time, where autograd would keep several copies."""

    @staticmethod
    def forward(ctx: Any, logits: torch.Tensor, lines: torch.Tensor, tokens: torch.Tensor, temperature: float) -> Any:
        totals = torch.cat([(part.float() / temperature).logsumexp(-1) for part in logits.split(WIDE_LINES)])
        ctx.save_for_backward(logits, lines, tokens)
        ctx.temperature = temperature
        return logits[lines, tokens].float() / temperature - totals[lines]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        logits, lines, tokens = ctx.saved_tensors
        gradient = gradient / ctx.temperature
        by_line = gradient.new_zeros(len(logits)).index_add_(0, lines, gradient)
        by_logits = torch.empty_like(logits)
        for start in range(0, len(logits), WIDE_LINES):
            part = slice(start, start + WIDE_LINES)
            wide = (logits[part].float() / ctx.temperature).softmax(-1).mul_(-by_line[part, None])
            own = (lines >= start) & (lines < part.stop)
            by_logits[part] = wide.index_put_((lines[own] - start, tokens[own]), gradient[own], accumulate=True)
        return by_logits, None, None, None


@torch.no_grad()
def kl_from_base(model: PeftModel, turns: Sequence[Tokens]) -> list[float]:
    """At each token of these turns, the exact KL of the active adapter's next-token distribution from the base's."""
    if setting := base_change(model.active_peft_config):
        raise UsageError(f"An adapter with {setting} changes its base model's own weights. Leave out --drift.")
    ids, present, wanted = (
        pad_sequence([torch.tensor(row(turn)) for turn in turns], batch_first=True).to(model.device)
        for row in (
            lambda turn: turn.prompt + turn.completion,
            lambda turn: [1] * (len(turn.prompt) + len(turn.completion)),
            lambda turn: [False] * len(turn.prompt) + turn.sampled,
        )
    )
    adapted, line_of_token = _predictions(model, ids, present, wanted, use_trees(model))
    with model.disable_adapter():
        base, _ = _predictions(model, ids, present, wanted, use_trees(model))
    adapted, base = (logits.log_softmax(-1, dtype=torch.float32) for logits in (adapted, base))
    return (adapted.exp() * (adapted - base)).sum(-1)[line_of_token].tolist()


def without_router_loss(model: torch.nn.Module) -> dict[str, bool]:
    """Arguments for a call. Some mixtures of experts were saved with that loss on, which fails beside a cache."""
    unwrapped: PeftModel = getattr(model, "module", model)
    is_on = getattr(unwrapped.config.get_text_config(), "output_router_logits", False)
    return {"output_router_logits": False} if is_on else {}


def _predictions(
    model: torch.nn.Module, ids: torch.Tensor, present: torch.Tensor, wanted: torch.Tensor, tree: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """The distinct lines of logits before the wanted tokens, and which is each token's."""
    rows, columns = wanted.nonzero(as_tuple=True)
    if tree:
        inputs, node_at = _as_tree(ids, wanted)
        places, line_of_token = node_at[rows, columns - 1].unique(return_inverse=True)
    else:
        inputs = {"input_ids": ids, "attention_mask": present, "use_cache": False} | without_router_loss(model)
        places, line_of_token = rows * ids.shape[1] + columns - 1, torch.arange(len(rows), device=ids.device)
    with _projecting_only(model, places), last_mlp_only_at(model, places) if tree else nullcontext():
        return model(**inputs).logits.squeeze(0), line_of_token


def _as_tree(ids: torch.Tensor, wanted: torch.Tensor) -> tuple[dict[str, Any], torch.Tensor]:
    # Nothing depends on a row's last wanted token or on what follows it.
    lengths = torch.where(wanted.bool(), torch.arange(ids.shape[1], device=ids.device), 0).amax(1).clamp(min=1).tolist()
    sequences = [row[:length] for row, length in zip(ids.tolist(), lengths, strict=True)]
    tree = PrefixTree()
    paths: list[list[int]] = [[] for _ in sequences]
    places = []
    node_at = torch.zeros(ids.shape, dtype=torch.long)
    for row in sorted(range(len(sequences)), key=sequences.__getitem__):
        known = len(tree)
        path = tree.extend(paths[row], sequences[row])
        places += [(row, position) for position, node in enumerate(path) if node >= known]
        node_at[row, : len(path)] = torch.tensor(path)
    return tree_inputs(tree, places, paths, ids.device), node_at.to(ids.device)


@contextmanager
def _projecting_only(model: torch.nn.Module, places: torch.Tensor) -> Iterator[None]:
    """Selects hidden states just before the output layer, so the model's own scaling of logits still applies."""
    unwrapped: PeftModel = getattr(model, "module", model)
    head = unwrapped.get_output_embeddings()
    hook = head.register_forward_pre_hook(lambda _, inputs: (inputs[0].flatten(0, 1)[places][None],))
    try:
        yield
    finally:
        hook.remove()
