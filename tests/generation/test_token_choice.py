"""The operator ChooseToken against its distribution, and the generator's use of it."""

import numpy as np
import pytest
from support import make_model, node, randn
from support.tiny_decoders import END, reference_logits

import mini_infer


def choose(logits, settings, draws, penalised=(), banned=(), *, device):
    """One row for each draw."""
    rows = len(draws)
    feed = {
        "logits": np.tile(np.float32(logits), (rows, 1)),
        "settings": np.array([[*settings, draw] for draw in draws], np.float64),
        "penalised": np.tile(np.array([*penalised, -1], np.int32), (rows, 1)),
        "banned": np.tile(np.array([*banned, len(logits)], np.int32), (rows, 1)),
    }
    model = make_model(node("ChooseToken", list(feed), "token", domain="mini_infer"), feed)
    settings = {"device": device, "cpu_fallback": "error"}
    return mini_infer.InferenceSession(model.SerializeToString(), **settings).run(None, feed)[0]


def distribution(logits, temperature, top_k, top_p, penalty, penalised=(), banned=()):
    scores = np.array(logits, np.float64)
    for token in set(penalised):
        scores[token] *= penalty if scores[token] < 0 else 1 / penalty
    scores[list(banned)] = -np.inf
    shares = np.exp((scores - scores.max()) / temperature)

    order = np.argsort(-shares)
    shares[order[top_k or len(order) :]] = 0
    shares /= shares.sum()
    before = np.cumsum(shares[order]) - shares[order]
    shares[order[1:][before[1:] >= top_p]] = 0
    return shares / shares.sum()


@pytest.mark.parametrize("vocabulary", [1, 7, 33, 1001, 20011])
def test_even_draws_give_each_token_its_share(vocabulary, device):
    logits = 2 * randn(vocabulary)
    likeliest = np.argsort(-logits)
    lists = {"penalised": [*likeliest[:3], likeliest[0], likeliest[-1]], "banned": likeliest[3:4]}
    rows = min(2000, 2_000_000 // vocabulary)

    for settings in [
        (1, 0, 1, 1),
        (0.3, 0, 1, 1.5),
        (2, 5, 1, 1),
        (1, 0, 0.8, 1),
        (1.5, 20, 0.6, 0.7),
        (1, 1500, 0.99, 1),
        (1, 0, 0, 1),
    ]:
        tokens = choose(logits, settings, (np.arange(rows) + 0.5) / rows, **lists, device=device)
        counts = np.bincount(tokens, minlength=vocabulary)
        shares = distribution(logits, *settings, **lists)
        assert np.abs(np.cumsum(counts - rows * shares)).max() <= 0.501, settings
        assert not counts[shares == 0].any(), settings


def test_extremes(device):
    def at_the_ends(logits, temperature):
        draws = [0, np.nextafter(1, 0)]
        return choose(logits, (temperature, 0, 1, 1), draws, device=device).tolist()

    assert at_the_ends([-np.inf, 0, 0, -np.inf], 1) == [1, 2]
    assert at_the_ends([1, 3, 3], 0) == [1, 1]
    assert at_the_ends([1, 3, 2], 1e-300) == [1, 1]
    assert at_the_ends([1, 3, 2, -np.inf], 1e300) == [0, 2]
    for logits in [0, np.nan, 1], [0, np.inf], [-np.inf] * 3:
        for temperature in 0, 1:
            assert at_the_ends(logits, temperature) == [-1, -1]


def test_first_tokens_follow_the_models_distribution(generator):
    prompt, count = [9, 200, 31], 3000
    options = {"temperature": 1.3, "top_k": 12, "top_p": 0.9, "repetition_penalty": 1.2}
    tokens = [
        generator.generate(prompt, max_new_tokens=1, min_new_tokens=1, seed=seed, **options)[0]
        for seed in range(count)
    ]
    shares = distribution(reference_logits(prompt)[-1], *options.values(), prompt, [END])

    counts = np.bincount(tokens, minlength=len(shares))
    assert not counts[shares == 0].any()
    assert (np.abs(counts - count * shares) <= 4 * np.sqrt(count * shares)).all()


def test_the_penalty_covers_the_prompt_and_what_follows(generator):
    prompt = list(range(100))
    tokens = generator.generate(
        prompt, repetition_penalty=1e6, max_new_tokens=40, min_new_tokens=40
    )
    assert len(set(prompt + tokens)) == 140


def test_a_seed_repeats_alone_and_in_a_batch(generator):
    options = {"temperature": 1, "max_new_tokens": 30, "min_new_tokens": 30}
    alone = generator.generate([1, 2, 3], seed=7, **options)
    assert generator.generate([1, 2, 3], seed=7, **options) == alone

    streams = [generator.stream([1, 2, 3], seed=seed, **options) for seed in (8, 7, None, None)]
    other, same, *unseeded = map(list, streams)
    assert same == alone
    assert len({tuple(tokens) for tokens in (alone, other, *unseeded)}) == 4
