"""Prefix trees, the cache and packed weights give what the plain model gives."""

import gc
import logging
import mmap
import platform
import random
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict

from collabenvs.maze import MapMaze
from collabtrain.engine import attention, decoding, tree
from collabtrain.engine.cache import LARGE, PrefixCache
from collabtrain.engine.decoding import ModelSampler
from collabtrain.engine.drafts import draft
from collabtrain.engine.fused import fused_forwards
from collabtrain.engine.linears import replaced_forwards
from collabtrain.engine.logprobs import token_logprobs
from collabtrain.engine.prefixes import new_tokens
from collabtrain.engine.sampler import Continuation
from collabtrain.models.adapters import active_adapter
from collabtrain.models.precision import cpu_autocast, cpu_has_bf16
from collabtrain.players import Sampling
from collabtrain.players.local import LocalModel
from tests import tiny
from tests.toy import play

FALLING_BACK = ["gemma3_text", "lfm2"]


def branching(count=12, seed=0):
    """Sequences that share prefixes of every length, with a duplicate and one that is another's prefix."""
    rng = random.Random(seed)
    sequences = [[rng.randrange(500) for _ in range(90)]]
    while len(sequences) < count - 2:
        stem = rng.choice(sequences)
        sequences.append(stem[: rng.randrange(len(stem))] + [rng.randrange(500) for _ in range(rng.randrange(2, 40))])
    return [*sequences, sequences[3], sequences[0][:20]]


def plain_logprobs(model, ids, temperature=1.0):
    logits = model(input_ids=torch.tensor([ids])).logits[0, :-1]
    return (logits / temperature).log_softmax(-1)[range(len(ids) - 1), ids[1:]]


def gradient(model, loss):
    return torch.cat(
        [each.flatten() for each in torch.autograd.grad(loss, [p for p in model.parameters() if p.requires_grad])]
    )


@pytest.fixture(autouse=True)
def several_pieces(monkeypatch):
    """Even a tiny model's attention then runs in pieces of different widths."""
    monkeypatch.setattr(attention, "CPU_PIECE_BYTES", 1 << 15)


def count_tokens(model):
    counts = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: counts.append(inputs[0].numel()))
    return counts


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("family", [*tree.FAMILIES, *FALLING_BACK])
def test_scoring_equals_the_plain_model_in_value_and_gradient(family, checkpointing, fused):
    model, sequences = tiny.adapted(family).train(), branching()
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(each) for each in sequences], batch_first=True)
    present = torch.arange(ids.shape[1]) < torch.tensor(list(map(len, sequences)))[:, None]
    wanted = present & (torch.rand(ids.shape) < 0.3) & (torch.arange(ids.shape[1]) > 0)
    expected = torch.cat(
        [plain_logprobs(model, each, 0.7)[wanted[row, 1 : len(each)]] for row, each in enumerate(sequences)]
    )
    factors = torch.randn(len(expected)) / len(expected)
    expected_gradient = gradient(model, expected @ factors)

    if checkpointing:
        model.activation_checkpointing_enable()
    assert tree.use_trees(model) == (family not in FALLING_BACK)
    with replaced_forwards(fused_forwards(model, bf16=False) if fused else {}):
        logprobs = token_logprobs(model, ids, present, wanted, 0.7, tree.use_trees(model))
        found_gradient = gradient(model, logprobs[wanted] @ factors)
    torch.testing.assert_close(logprobs[wanted], expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(found_gradient, expected_gradient, atol=1e-5, rtol=1e-3)
    assert not logprobs[~wanted].any()


@pytest.mark.parametrize("as_tree", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["q_proj", "v_proj"]},
        {"target_modules": ["k_proj", "up_proj"], "rank_pattern": {"k_proj": 3}},
        {"target_modules": ["q_proj", "gate_proj"], "use_dora": True},
        {"target_modules": ["k_proj", "v_proj"], "bias": "lora_only"},
        {"target_modules": ["o_proj"], "modules_to_save": ["v_proj", "input_layernorm"]},
    ],
)
def test_layers_that_are_joined_may_differ_in_their_adapters(settings, as_tree):
    model = get_peft_model(tiny.model("qwen2"), LoraConfig(r=4, init_lora_weights=False, **settings))
    ids = branching()[0]
    expected = plain_logprobs(model, ids)
    (sampled,) = ModelSampler(model).reply_logprobs([(ids[:1], ids[1:])], 1.0)
    row = torch.tensor([ids])
    with replaced_forwards(fused_forwards(model, bf16=False)):
        trained = token_logprobs(model, row, torch.ones_like(row), torch.arange(len(ids))[None] > 0, 1.0, as_tree)
        found = gradient(model, trained[0, 1:].mean())
    torch.testing.assert_close(torch.tensor(sampled), expected.detach(), atol=1e-4, rtol=0)
    torch.testing.assert_close(found, gradient(model, expected.mean()), atol=1e-5, rtol=1e-3)


def continuations(prompts, temperature=1.0):
    return [
        Continuation(each, 3 + seed % 5, temperature, seed, lambda ids: ids[-1] % 7 == 0)
        for seed, each in enumerate(prompts)
    ]


@pytest.mark.parametrize("cache_tokens", [None, 150, 10])
@pytest.mark.parametrize("family", [*tree.FAMILIES, *FALLING_BACK])
def test_sampling_equals_the_plain_model_over_turns(family, cache_tokens):
    model, prompts = tiny.adapted(family), branching()
    reference = tiny.adapted(family)
    sampler = ModelSampler(model, cache_tokens=cache_tokens)
    sampler.runner.batch_rows = 5  # also splits the prefill into chunks
    for _ in range(3):
        batch = continuations(prompts, 0.8)
        sampler.sample(batch)
        for each in batch:
            expected = plain_logprobs(reference, each.prompt + each.ids, 0.8)[-len(each.ids) :]
            torch.testing.assert_close(torch.tensor(each.logprobs), expected.detach(), atol=1e-4, rtol=0)
        prompts = [each.prompt + each.ids + [5, 6] for each in batch]


def test_a_sample_does_not_depend_on_its_batch_or_on_the_path():
    model = tiny.adapted()
    together, alone, padded = (continuations(branching()) for _ in range(3))
    ModelSampler(model).sample(together)
    ModelSampler(model, share_prefixes=False).sample(padded)
    for each in alone:
        ModelSampler(model).sample([each])
    assert [each.ids for each in together] == [each.ids for each in alone] == [each.ids for each in padded]


def test_copies_of_a_prompt_share_a_batch_and_draw_as_they_would_alone():
    model, prompts = tiny.adapted(), branching()[:4] * 6
    together, alone = continuations(prompts), continuations(prompts)
    for each in alone:
        ModelSampler(model).sample([each])
    counts, sampler = count_tokens(model), ModelSampler(model)
    sampler.runner.batch_rows = 100
    sampler.sample(continuations(prompts))
    passes_of_one_batch = len(counts)
    counts.clear()
    sampler.runner.batch_rows = 4
    sampler.sample(together)  # its prompts are cached, so one pass reads them even in small chunks
    assert [each.ids for each in together] == [each.ids for each in alone] and len(counts) == passes_of_one_batch


def test_no_token_is_computed_twice_across_turns():
    model, prompts = tiny.adapted(), branching()[:-2]
    counts, sampler = count_tokens(model), ModelSampler(model)
    for _ in range(3):
        sampler.sample(batch := continuations(prompts))
        prompts = [each.prompt + each.ids + [5, 6] for each in batch]
    assert sum(counts) == sum(new_tokens(sorted(each.prompt + each.ids[:-1] for each in batch)))


@pytest.mark.parametrize(
    ("ids", "most", "expected"),
    [
        ([7], 8, []),
        ([1, 2, 3, 9, 2], 8, []),  # one token is too weak a match
        ([1, 2, 3, 4, 5, 1, 2], 8, [3, 4]),
        ([1, 2, 3, 4, 5, 6, 9, 2, 3, 7, 1, 2, 3], 8, [4, 5, 6]),  # the longest match, though another is later
        ([1, 2, 3, 4, 5, 6, 1, 2, 3], 1, [4]),
        ([5, 5, 5], 8, [5]),
    ],
)
def test_a_draft_goes_on_as_the_text_did_before(ids, most, expected):
    assert draft(ids, most) == expected


@pytest.mark.parametrize("cache_tokens", [None, 250, 10])
@pytest.mark.parametrize("temperature", [0.0, 0.3, 1.0])
def test_drafts_save_passes_and_change_no_sample(temperature, cache_tokens, monkeypatch):
    model = tiny.model(vocab_size=6, pad_token_id=0, bos_token_id=0, eos_token_id=0)  # so that it repeats itself
    counts = count_tokens(model)

    def sampled():
        counts.clear()
        sampler, rng, found = ModelSampler(model, cache_tokens=cache_tokens), random.Random(0), []
        for _ in range(6):
            prompts = [[rng.randrange(6) for _ in range(20)] for _ in range(2)] * 2
            batch = [Continuation(each, 25, temperature, rng.randrange(999), lambda ids: False) for each in prompts]
            sampler.sample(batch)
            found += batch
        assert cache_tokens == 10 or len(sampler.runner.cache.tree) <= (cache_tokens or 1e9)
        return found, len(counts), sum(counts)

    drafted, passes, tokens = sampled()
    monkeypatch.setattr(decoding, "DRAFTING_PASS", 0)
    plain, more_passes, fewer_tokens = sampled()
    assert [each.ids for each in drafted] == [each.ids for each in plain]
    if cache_tokens is None:
        assert passes < more_passes and tokens > fewer_tokens  # some drafts were drawn, and some were not
    for each in drafted:
        expected = plain_logprobs(model, each.prompt + each.ids, temperature or 1.0)[-25:]
        torch.testing.assert_close(torch.tensor(each.logprobs), expected.detach(), atol=1e-4, rtol=0)


def test_the_cache_stays_within_its_bound():
    sampler = ModelSampler(tiny.model(), cache_tokens=200)
    for seed in range(10):
        sampler.sample(continuations(branching(seed=seed)))
        assert len(sampler.runner.cache.tree) <= sampler.runner.cache.capacity == 200


def test_a_cache_that_grows_keeps_what_it_has():
    model, ids = tiny.adapted(), branching()[0]
    counts, sampler = count_tokens(model), ModelSampler(model)
    sampler.reply_logprobs([(ids[:2], ids[2:3])], 1.0)
    (logprobs,) = sampler.reply_logprobs([(ids[:3], ids[3:])], 1.0)
    assert counts == [2, len(ids) - 3]
    torch.testing.assert_close(torch.tensor(logprobs), plain_logprobs(model, ids)[2:].detach(), atol=1e-4, rtol=0)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators keep what they like")
def test_a_large_cache_takes_the_place_of_freed_memory_and_gives_its_own_back():
    def resident_mb():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE >> 20

    def fill(cache, length):
        _, (path,) = cache.enter([range(length)], 0)
        for layer in range(20):
            cache.update(layer, torch.tensor(path), torch.ones(1, 128).expand(length, -1))

    gc.collect()
    activations = [torch.ones(1 << 18) for _ in range(300)]
    before = resident_mb()
    del activations
    cache = PrefixCache(10 * LARGE)
    fill(cache, LARGE + 1)  # 160 MB
    full = resident_mb()
    del cache
    assert full < before - 80 and resident_mb() < full - 140


@pytest.mark.parametrize("cpu_bf16", [False, True])
def test_an_adapter_that_is_untrained_in_some_layers_scores_as_the_plain_model(cpu_bf16):
    model, ids = tiny.adapted(), branching()[0]
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            weight.data[:: 1 if "layers.0." in name else 2] = 0  # all of the first layer's, half of the others'
    (found,) = ModelSampler(model, cpu_bf16=cpu_bf16).reply_logprobs([(ids[:1], ids[1:])], 1.0)
    expected = plain_logprobs(model, ids).detach()
    torch.testing.assert_close(torch.tensor(found), expected, atol=0.1 if cpu_bf16 else 1e-4, rtol=0)


def test_a_fallback_says_so(caplog):
    tree._say_once.cache_clear()
    with caplog.at_level(logging.WARNING):
        assert not tree.use_trees(tiny.model("gemma3_text"))
    assert "sliding-window" in caplog.text


def test_the_checkpoints_generation_defaults_have_no_effect():
    """A checkpoint's sampling defaults must not win."""
    model = tiny.model(initializer_range=0.5)
    model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=5.0)
    batch = [Continuation([1, 2, 3], 1, 1.0, seed, lambda ids: False) for seed in range(4000)]
    ModelSampler(model).sample(batch)
    expected = model(input_ids=torch.tensor([[1, 2, 3]])).logits[0, -1].softmax(-1)
    frequencies = torch.tensor([each.ids[0] for each in batch]).bincount(minlength=len(expected)) / len(batch)
    assert 0.05 < expected.max() < 0.8 and (frequencies - expected).abs().max() < 0.025


@pytest.mark.parametrize("cache_tokens", [None, 150])
@pytest.mark.parametrize("family", ["llama", "lfm2"])
def test_replies_are_scored_from_the_cache_as_the_plain_model_does(family, cache_tokens):
    sampler = ModelSampler(tiny.adapted(family), cache_tokens=cache_tokens)
    sampler.runner.batch_rows = 5
    sampler.sample(continuations(branching()[:4]))
    pairs = [(ids[:-length], ids[-length:]) for ids in branching() for length in (1, 2)]
    for (prompt, reply), logprobs in zip(pairs, sampler.reply_logprobs(pairs, 0.8), strict=True):
        expected = plain_logprobs(sampler.model, prompt + reply, 0.8)[-len(reply) :].detach()
        torch.testing.assert_close(torch.tensor(logprobs), expected, atol=1e-4, rtol=0)


def test_the_leaves_used_longest_ago_are_evicted():
    model = tiny.model()
    counts, sampler = count_tokens(model), ModelSampler(model, cache_tokens=112)
    for first in (1, 2, 3, 1, 4, 1, 3, 2):
        sampler.sample([Continuation([first] * 30, 1, 0.0, 0, bool)])
    assert counts[:7] == [30, 30, 30, 1, 30, 1, 1] and counts[7] > 1


@pytest.mark.parametrize(("share", "most"), [(1 / 2, 1.5), (1 / 4, 2.0)])
def test_dialogues_that_outgrow_the_cache_take_turns(share, most, monkeypatch):
    monkeypatch.setattr(MapMaze, "message_limit", 12)

    def played(cache_tokens):
        model = tiny.model()
        counts, sampler = count_tokens(model), ModelSampler(model, cache_tokens=cache_tokens)
        player = LocalModel(model, tiny.tokenizer(), Sampling(1.0, 6), sampler=sampler)
        episodes = play(MapMaze(prompts={"team": "Talk."}), [player] * 2, count=16)
        return [[turn.text for turn in episode.turns] for episode in episodes], sum(counts)

    texts, tokens = played(None)
    same_texts, more_tokens = played(int(share * tokens))
    assert same_texts == texts and tokens < more_tokens <= most * tokens


def test_a_padded_prefill_is_bounded_by_tokens():
    model = tiny.model("gemma3_text")
    counts, sampler = count_tokens(model), ModelSampler(model)
    sampler.runner.prefill_tokens = 300
    sampler.sample(continuations(branching()))
    assert 150 < max(counts) <= 300


@pytest.fixture
def bf16_on_any_cpu(monkeypatch):
    """Without the instructions there is no packed kernel, and autocast does the products."""
    if not cpu_has_bf16():
        monkeypatch.setattr("collabtrain.engine.runner.cpu_has_bf16", lambda: True)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("family", [*tree.FAMILIES, *FALLING_BACK])
def test_bf16_products_stay_close_to_fp32(bf16_on_any_cpu, family, checkpointing):
    model, ids = tiny.adapted(family).train(), branching()[0]
    for name, weight in model.named_parameters():
        if "layernorm" in name:
            weight.data += 0.3 * torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    expected = plain_logprobs(model, ids)
    (rounded,) = ModelSampler(model, cpu_bf16=True).reply_logprobs([(ids[:1], ids[1:])], 1.0)
    assert 1e-4 < (torch.tensor(rounded) - expected).abs().max() < 0.1
    row, wanted = torch.tensor([ids]), torch.arange(len(ids))[None] > 0
    plain = gradient(model, expected.sum())
    with cpu_autocast(True):
        by_autocast = token_logprobs(model, row, torch.ones_like(row), wanted, 1.0, tree=False)
    rounding = (gradient(model, by_autocast.sum()) - plain).norm()
    if checkpointing:
        model.activation_checkpointing_enable()
    with replaced_forwards(fused_forwards(model, bf16=True)):
        with cpu_autocast(True):
            logprobs = token_logprobs(model, row, torch.ones_like(row), wanted, 1.0, tree.use_trees(model))
        fused = gradient(model, logprobs.sum())
    assert 0 < (fused - plain).norm() < 1.5 * rounding < 0.1 * plain.norm()


@pytest.mark.parametrize("family", ["llama", "qwen2"])  # without and with biases
@pytest.mark.parametrize("path", ["fp32", "cpu_bf16", "cpu_bf16 with roles", "bf16 weights"])
def test_the_sampler_moves_as_far_as_the_trainer_after_a_small_update(bf16_on_any_cpu, path, family):
    """Published weights are exact in bf16, so merging a small update and rounding gives the base model back."""
    exact, model = (
        get_peft_model(tiny.model(family).bfloat16().to(dtype), tiny.lora())
        for dtype in (torch.float32, torch.bfloat16 if path == "bf16 weights" else torch.float32)
    )
    ids = torch.randint(500, (1, 40), generator=torch.Generator().manual_seed(0)).repeat(96, 1)
    ids[:, 0] = torch.arange(96)  # so that each row rounds differently, and that noise averages out
    wanted = torch.arange(40).expand(96, -1) > 0
    cpu_bf16 = path.startswith("cpu_bf16")

    def by_trainer(model, cpu_bf16):
        with replaced_forwards(fused_forwards(model, cpu_bf16)), cpu_autocast(cpu_bf16):
            return token_logprobs(model, ids, torch.ones_like(ids), wanted, 1.0, tree=False)[wanted].mean()

    def means():
        sampler = ModelSampler(model, adapter="default" if "roles" in path else None, cpu_bf16=cpu_bf16)
        by_sampler = torch.tensor(sampler.reply_logprobs([(row[:1], row[1:]) for row in ids.tolist()], 1.0)).mean()
        return torch.stack([by_trainer(exact, False), by_trainer(model, cpu_bf16), by_sampler]).detach()

    before = means()
    optimizer = torch.optim.Adam([weight for weight in exact.parameters() if weight.requires_grad], 2e-4)
    (-by_trainer(exact, False)).backward()
    optimizer.step()
    set_peft_model_state_dict(model, get_peft_model_state_dict(exact))
    in_fp32, trainer, sampler = (means() - before).tolist()
    assert sampler == pytest.approx(trainer, rel=0.1)
    assert sampler == pytest.approx(in_fp32, rel=0.1)


def test_bf16_samplers_follow_their_own_adapter_and_a_changed_base(bf16_on_any_cpu):
    model, ids = tiny.adapted(), branching()[0]
    model.add_adapter("other", tiny.lora())

    def checked(adapter):
        sampler = ModelSampler(model, adapter=adapter, cpu_bf16=True)
        found = torch.tensor(sampler.reply_logprobs([(ids[:1], ids[1:])], 1.0)[0])
        with active_adapter(model, adapter):
            torch.testing.assert_close(found, plain_logprobs(model, ids).detach(), atol=0.1, rtol=0)
        return found

    default, other = checked("default"), checked("other")
    model.get_output_embeddings().weight.data *= -1  # through `data`, as PEFT merges
    assert (default - other).abs().max() > 0.2 and (default - checked("default")).abs().max() > 0.2


def test_the_bf16_norm_has_the_plain_ones_value_and_gradient():
    model = tiny.adapted()
    norm = model.get_decoder().layers[0].input_layernorm
    vars(norm).pop("forward", None)  # Transformers' kernels may have put one there
    norm.weight.data.uniform_(0.5, 2)
    sizes = torch.tensor([[0.0], [1e-3], [1.0], [1e3]])  # epsilon matters in the first two
    inputs = (sizes * torch.randn(4, len(norm.weight))).requires_grad_()
    expected, found = norm(inputs), fused_forwards(model, bf16=True)[norm](inputs)
    torch.testing.assert_close(found, expected.bfloat16())
    by_outputs = torch.randn_like(found)
    torch.testing.assert_close(
        torch.autograd.grad(found, inputs, by_outputs),
        torch.autograd.grad(expected, inputs, by_outputs.float()),
        atol=1e-4,
        rtol=1e-3,
    )
