"""A Llama-shaped model with random weights in PyTorch, set up for writing one token at a time.

It has a static cache and joined projections. Its layers are compiled, and a step is one CUDA graph.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_SIZE = 64
CONTEXT = 4096
EPSILON = 1e-5


@dataclass(frozen=True)
class Shape:
    width: int
    inner: int
    heads: int
    key_heads: int
    layers: int
    vocabulary: int


def angle_tables() -> tuple[Tensor, Tensor]:
    frequencies = 500_000 ** -(torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    angles = torch.outer(torch.arange(CONTEXT), frequencies)
    return angles.cos().half(), angles.sin().half()


def places_of(texts: Tensor) -> Tensor:
    return torch.arange(texts.shape[1], device=texts.device)


def _weights(columns: int, depth: int) -> nn.Parameter:
    return nn.Parameter((torch.randn(columns, depth) / depth**0.5).half(), requires_grad=False)


def _norm_scale(width: int) -> nn.Parameter:
    return nn.Parameter((0.5 + torch.rand(width)).half(), requires_grad=False)


def _normalized(x: Tensor, scale: Tensor) -> Tensor:
    return functional.rms_norm(x, scale.shape, scale, EPSILON)


def _rotated(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head_counts = [shape.heads, shape.key_heads, shape.key_heads]
        self.attention_norm = _norm_scale(shape.width)
        self.qkv = _weights(sum(self.head_counts) * HEAD_SIZE, shape.width)
        self.out = _weights(shape.width, shape.heads * HEAD_SIZE)
        self.gate_norm = _norm_scale(shape.width)
        self.gate_and_up = _weights(2 * shape.inner, shape.width)
        self.down = _weights(shape.width, shape.inner)

    def forward(
        self, x: Tensor, places: Tensor, angles: tuple[Tensor, Tensor], cache: Tensor
    ) -> Tensor:
        projected = functional.linear(_normalized(x, self.attention_norm), self.qkv)
        heads = projected.view(*x.shape[:2], -1, HEAD_SIZE).transpose(1, 2)
        query, key, value = torch.split_with_sizes(heads, self.head_counts, 1)
        cache[0, :, :, places] = _rotated(key, *angles)
        cache[1, :, :, places] = value

        seen = torch.arange(cache.shape[3], device=x.device) <= places[:, None]
        attended = functional.scaled_dot_product_attention(
            _rotated(query, *angles), cache[0], cache[1], seen, enable_gqa=True
        )
        x = x + functional.linear(attended.transpose(1, 2).flatten(2), self.out)

        gate, up = functional.linear(_normalized(x, self.gate_norm), self.gate_and_up).chunk(2, -1)
        return x + functional.linear(functional.silu(gate) * up, self.down)


class Llama(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = _weights(shape.vocabulary, shape.width)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = _norm_scale(shape.width)
        self.head = _weights(shape.vocabulary, shape.width)
        self.cosines, self.sines = angle_tables()

    def new_caches(self, batch: int, room: int) -> list[Tensor]:
        shape = (2, batch, self.shape.key_heads, room, HEAD_SIZE)
        return [self.head.new_zeros(shape) for _ in self.layers]

    def logits_of(self, x: Tensor) -> Tensor:
        return functional.linear(_normalized(x, self.norm), self.head)

    def likeliest(self, x: Tensor) -> Tensor:
        return self.logits_of(x).argmax(-1)

    def forward(
        self,
        tokens: Tensor,
        places: Tensor,
        caches: list[Tensor],
        run_layer: Callable[..., Tensor] = Layer.forward,
    ) -> Tensor:
        x = self.embedding[tokens]
        angles = self.cosines[places], self.sines[places]
        for layer, cache in zip(self.layers, caches, strict=True):
            x = run_layer(layer, x, places, angles, cache)
        return x


class Writer:
    """Greedy generation of one text. As any loop that streams must, it waits for each token."""

    def __init__(self, model: Llama, room: int) -> None:
        self.model = model
        self.caches = model.new_caches(1, room)
        self.tokens = model.head.new_zeros((1, 1), dtype=torch.int64)
        self.place = self.tokens.new_zeros(1)

        # This makes Inductor write the products of one row itself, with their neighbours fused.
        options = {"coordinate_descent_tuning": True}
        run_layer = torch.compile(Layer.forward, fullgraph=True, dynamic=False, options=options)
        likeliest = torch.compile(model.likeliest, fullgraph=True, dynamic=False, options=options)

        def step() -> None:
            self.tokens.copy_(likeliest(model(self.tokens, self.place, self.caches, run_layer)))
            self.place += 1

        step()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            step()

    def read(self, prompts: Tensor) -> None:
        states = self.model(prompts, places_of(prompts), self.caches)
        self.tokens.copy_(self.model.likeliest(states[:, -1:]))
        self.place.fill_(prompts.shape[1])
        torch.cuda.synchronize()

    def write(self) -> int:
        self.graph.replay()
        return int(self.tokens)
