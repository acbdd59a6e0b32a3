"""The task rerank: a score for each pair of a query and a text."""

from collections.abc import Iterable, Sequence

import numpy as np

from mini_infer._errors import WrongType
from mini_infer.tasks._texts import Numbers, TextModel
from mini_infer.tasks._tokenizer import read_description


class Reranker(TextModel):
    """Scores how well texts answer a query.

    `Reranker(target, **settings)` takes a config, a model or a model's folder, and the config's
    keys as keywords. Any number of threads may share it.
    """

    task = "rerank"

    def _prepare(self) -> None:
        super()._prepare()

        # As in sentence-transformers, scores are probabilities unless the model says otherwise.
        described = read_description(self._folder / "config.json")
        activation = described.get("sentence_transformers", {}).get("activation_fn")
        activation = activation or described.get("sbert_ce_default_activation_function")
        self._normalizes = self.settings.get("normalize", not str(activation).endswith("Identity"))

    def score(self, pairs: Iterable[Sequence[str]]) -> Numbers:
        """How well each pair's text answers its query."""
        listed = list(pairs)
        if any(isinstance(pair, str) or len(pair) != 2 for pair in listed):
            raise WrongType("expected pairs of a query and a text")
        return self._compute_and_warn([(query, text) for query, text in listed], ("a", "a"))

    def rank(self, query: str, texts: Iterable[str]) -> list[tuple[int, float]]:
        """The index and the score of each text, the best first."""
        if isinstance(texts, str):
            raise WrongType("expected a list of texts, not one")
        return best_first(self._compute_and_warn([(query, text) for text in texts], ("a", "a")))

    def _reduce(self, output: Numbers, lengths: list[int]) -> Numbers:
        if output.shape[1:] not in ((), (1,), (2,)):
            raise self._refuse_output(output, "one score for each pair, or two")

        logits = output[:, 1] - output[:, 0] if output.shape[1:] == (2,) else output.reshape(-1)
        return np.exp(-np.logaddexp(0, -logits)) if self._normalizes else logits


def best_first(scores: Numbers) -> list[tuple[int, float]]:
    return sorted(enumerate(scores.tolist()), key=lambda entry: -entry[1])
