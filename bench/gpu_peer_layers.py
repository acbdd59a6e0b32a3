"""What an expert changes in a model before PyTorch compiles it. No answer changes."""

import itertools
from typing import Any

import torch
from torch import nn

LONGEST_FAST_FILTER = 32


def attend_without_mask(model: Any) -> None:
    """While it is compiled, Transformers gives even an image a mask, which hides nothing but rules
    out flash attention. It makes none for an attention function of the user's own."""
    from transformers import AttentionInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    AttentionInterface.register("unmasked", sdpa_attention_forward)
    model.set_attn_implementation("unmasked")


def fold_norms(model: nn.Module) -> None:
    """With freezing, PyTorch 2.11's compiler folds these itself. After a transposed convolution its
    answer is wrong, and weights of three axes may lose their channels-last order."""
    for layers in [each for each in model.modules() if isinstance(each, nn.Sequential)]:
        for index, (first, second) in enumerate(itertools.pairwise(list(layers))):
            if isinstance(first, nn.ConvTranspose2d | nn.Conv3d) and isinstance(
                second, nn.BatchNorm2d | nn.BatchNorm3d
            ):
                layers[index] = nn.utils.fuse_conv_bn_eval(first, second, first.transposed)
                layers[index + 1] = nn.Identity()


class RowConvolution(nn.Module):
    """A convolution along one axis, as that of an image with one row."""

    def __init__(self, layer: nn.Conv1d | nn.ConvTranspose1d) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight.detach().unsqueeze(2))
        self.bias = layer.bias
        self.geometry = (
            (1, *layer.stride),
            (0, *layer.padding),
            (1, *layer.dilation),
            layer.transposed,
            (0, *layer.output_padding),
            layer.groups,
        )

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        image = signal.unsqueeze(2).contiguous(memory_format=torch.channels_last)
        return torch.convolution(image, self.weight, self.bias, *self.geometry).squeeze(2)


class UnfoldedConvolution(nn.Module):
    """A plain convolution along one axis, as a product for each group."""

    def __init__(self, layer: nn.Conv1d) -> None:
        super().__init__()
        (self.taps,), (self.padding,) = layer.kernel_size, layer.padding
        self.weight = nn.Parameter(layer.weight.detach().unflatten(0, (layer.groups, -1)))
        self.bias = layer.bias

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        windows = nn.functional.pad(signal, (self.padding, self.padding)).unfold(2, self.taps, 1)
        windows = windows.unflatten(1, (len(self.weight), -1))
        products = torch.einsum("bgclt,goct->blgo", windows, self.weight)
        return (products.flatten(2) + self.bias).transpose(1, 2)


def pool_in_two_steps(layer: nn.MaxPool3d) -> nn.Module:
    """The compiler makes a slow reduction of a window with more than 25 taps."""
    size, stride, padding = (
        torch.tensor(value).expand(3).tolist()
        for value in (layer.kernel_size, layer.stride, layer.padding)
    )
    return nn.Sequential(
        nn.MaxPool3d((1, *size[1:]), (1, *stride[1:]), (0, *padding[1:])),
        nn.MaxPool3d((size[0], 1, 1), (stride[0], 1, 1), (padding[0], 0, 0)),
    )


def faster_layer(layer: nn.Module) -> nn.Module:
    if isinstance(layer, nn.MaxPool3d):
        return pool_in_two_steps(layer)

    # cuDNN has only its slowest engine for so long a filter.
    if isinstance(layer, nn.Conv1d) and layer.kernel_size[0] > LONGEST_FAST_FILTER:
        return UnfoldedConvolution(layer)

    # One axis has no channels-last order, so cuDNN would transpose before and after each layer.
    if isinstance(layer, nn.Conv1d | nn.ConvTranspose1d):
        return RowConvolution(layer)
    return layer


def replace_slow_layers(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            setattr(parent, name, faster_layer(layer))
