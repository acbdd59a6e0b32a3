"""Small forms of the networks of latent diffusion: its U-Net, its decoder, and DiT."""

import torch
from torch import nn
from torch.nn import functional

HEAD_SIZE = 64
TIME_WIDTH = 384


def norm_then_conv(inputs: int, outputs: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1)
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), conv)


def enlarge(width: int) -> nn.Module:
    return nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, padding=1))


class TimeEmbedding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frequencies = nn.Buffer(torch.logspace(0, -4, 128))
        self.layers = nn.Sequential(
            nn.Linear(256, TIME_WIDTH), nn.SiLU(), nn.Linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU()
        )

    def forward(self, time: torch.Tensor) -> torch.Tensor:
        angles = time[:, None] * self.frequencies
        return self.layers(torch.cat([angles.cos(), angles.sin()], dim=-1))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, is_timed: bool = False) -> None:
        super().__init__()
        self.first = norm_then_conv(inputs, outputs)
        self.shift = nn.Linear(TIME_WIDTH, outputs) if is_timed else None
        self.second = norm_then_conv(outputs, outputs)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor, time: torch.Tensor | None = None) -> torch.Tensor:
        hidden = self.first(x)
        if self.shift is not None:
            hidden = hidden + self.shift(time)[:, :, None, None]
        return self.skip(x) + self.second(hidden)


class Attention(nn.Module):
    def __init__(self, width: int, source_width: int, head_size: int = HEAD_SIZE) -> None:
        super().__init__()
        self.heads = width // head_size
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(source_width, width)
        self.value = nn.Linear(source_width, width)
        self.output = nn.Linear(width, width)

    def forward(self, x: torch.Tensor, source: torch.Tensor | None = None) -> torch.Tensor:
        source = x if source is None else source
        query, key, value = (
            part.reshape(*part.shape[:2], self.heads, -1).transpose(1, 2)
            for part in (self.query(x), self.key(source), self.value(source))
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return self.output(mixed.transpose(1, 2).flatten(2))


class PromptedStage(nn.Module):
    """A residual block, then attention among the pixels, and from them to the prompt."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.residual = Residual(inputs, width, is_timed=True)
        self.enter = nn.Sequential(nn.GroupNorm(32, width), nn.Conv2d(width, width, 1))
        self.among_pixels = nn.Sequential(nn.LayerNorm(width), Attention(width, width))
        self.norm = nn.LayerNorm(width)
        self.to_prompt = Attention(width, 512)
        self.expand = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 8 * width))
        self.contract = nn.Linear(4 * width, width)
        self.leave = nn.Conv2d(width, width, 1)

    def forward(self, x: torch.Tensor, time: torch.Tensor, prompt: torch.Tensor) -> torch.Tensor:
        x = self.residual(x, time)
        tokens = self.enter(x).flatten(2).transpose(1, 2)
        tokens = tokens + self.among_pixels(tokens)
        tokens = tokens + self.to_prompt(self.norm(tokens), prompt)
        value, gate = self.expand(tokens).chunk(2, dim=-1)
        tokens = tokens + self.contract(value * functional.gelu(gate))
        return x + self.leave(tokens.transpose(1, 2).reshape(x.shape))


class LatentUNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.time = TimeEmbedding()
        self.first = nn.Conv2d(4, 128, 3, padding=1)
        self.down = nn.ModuleList([PromptedStage(128, 128), PromptedStage(128, 256)])
        self.shrink = nn.ModuleList(nn.Conv2d(width, width, 3, 2, 1) for width in (128, 256))
        self.middle = PromptedStage(256, 512)
        self.enlarge = nn.ModuleList([enlarge(512), enlarge(256)])
        self.up = nn.ModuleList([PromptedStage(768, 256), PromptedStage(384, 128)])
        self.last = norm_then_conv(128, 4)

    def forward(self, x: torch.Tensor, time: torch.Tensor, prompt: torch.Tensor) -> torch.Tensor:
        time = self.time(time)
        x = self.first(x)
        levels = []
        for stage, shrink in zip(self.down, self.shrink, strict=True):
            levels.append(stage(x, time, prompt))
            x = shrink(levels[-1])

        x = self.middle(x, time, prompt)
        for stage, grow in zip(self.up, self.enlarge, strict=True):
            x = stage(torch.cat([grow(x), levels.pop()], dim=1), time, prompt)
        return self.last(x)


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(4, 256, 3, padding=1), Residual(256, 256))
        self.norm = nn.GroupNorm(32, 256)
        self.attention = Attention(256, 256, head_size=256)
        self.rest = nn.Sequential(
            *(Residual(256, 256), enlarge(256), Residual(256, 256), enlarge(256)),
            *(Residual(256, 128), enlarge(128), Residual(128, 64), norm_then_conv(64, 3)),
        )

    def forward(self, latents: torch.Tensor) -> torch.Tensor:
        x = self.first(latents)
        tokens = self.attention(self.norm(x).flatten(2).transpose(1, 2))
        return self.rest(x + tokens.transpose(1, 2).reshape(x.shape))


class Modulated(nn.Module):
    """A residual branch whose norm the time shifts and scales, and whose result it gates."""

    def __init__(self, branch: nn.Module, width: int) -> None:
        super().__init__()
        self.branch = branch
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.modulation = nn.Linear(TIME_WIDTH, 3 * width)

    def forward(self, x: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        shift, scale, gate = self.modulation(time)[:, None].chunk(3, dim=-1)
        return x + gate * self.branch(self.norm(x) * (1 + scale) + shift)


class DiffusionTransformer(nn.Module):
    def __init__(self, width: int = 384, layers: int = 12) -> None:
        super().__init__()
        self.time = TimeEmbedding()
        self.patches = nn.Conv2d(4, width, 2, 2)
        self.positions = nn.Parameter(torch.randn(256, width))
        self.branches = nn.ModuleList()
        for _ in range(layers):
            feed_forward = nn.Sequential(
                nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
            )
            self.branches.append(Modulated(Attention(width, width), width))
            self.branches.append(Modulated(feed_forward, width))
        self.last = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 16))

    def forward(self, latents: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        time = self.time(time)
        x = self.patches(latents).flatten(2).transpose(1, 2) + self.positions
        for branch in self.branches:
            x = branch(x, time)
        return functional.pixel_shuffle(self.last(x).transpose(1, 2).reshape(-1, 16, 16, 16), 2)
