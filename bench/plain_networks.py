"""Networks of the wide set that no library at hand defines: U-Net, CRNN and DBNet."""

import torch
from torch import nn
from torch.nn import functional
from torchvision import models


def conv_block(inputs: int, outputs: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def two_blocks(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv_block(inputs, outputs), conv_block(outputs, outputs))


class Recurrent(nn.Module):
    """Gives the states of every step, and nothing else."""

    def __init__(self, layers: nn.RNNBase) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, sequence: torch.Tensor) -> torch.Tensor:
        return self.layers(sequence)[0]


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256]
        self.first = two_blocks(3, widths[0])
        self.down = nn.ModuleList(two_blocks(width, 2 * width) for width in widths)
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[::-1])
        self.up = nn.ModuleList(two_blocks(2 * width, width) for width in widths[::-1])
        self.head = nn.Conv2d(widths[0], 4, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        levels = [self.first(images)]
        for block in self.down:
            levels.append(block(functional.max_pool2d(levels[-1], 2)))

        x = levels.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([levels.pop(), enlarge(x)], dim=1))
        return self.head(x)


class LineReader(nn.Module):
    """CRNN: convolutions turn a line of text into columns, which two bidirectional LSTMs read."""

    def __init__(self) -> None:
        super().__init__()
        self.columns = nn.Sequential(
            *(conv_block(1, 64), nn.MaxPool2d(2)),
            *(conv_block(64, 128), nn.MaxPool2d(2)),
            *(two_blocks(128, 256), nn.MaxPool2d((2, 1))),
            *(two_blocks(256, 512), nn.MaxPool2d((2, 1))),
            *(nn.Conv2d(512, 512, (2, 1)), nn.ReLU()),
        )
        lstm = nn.LSTM(512, 256, num_layers=2, batch_first=True, bidirectional=True)
        self.read = nn.Sequential(Recurrent(lstm), nn.Linear(512, 97))

    def forward(self, lines: torch.Tensor) -> torch.Tensor:
        return self.read(self.columns(lines).flatten(1, 2).transpose(1, 2))


class TextFinder(nn.Module):
    """DBNet: a pyramid on ResNet-18, and for each pixel the logit of its being text."""

    def __init__(self) -> None:
        super().__init__()
        resnet = models.resnet18()
        first = nn.Sequential(resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool, resnet.layer1)
        self.stages = nn.ModuleList([first, resnet.layer2, resnet.layer3, resnet.layer4])
        self.lateral = nn.ModuleList(nn.Conv2d(width, 256, 1) for width in (64, 128, 256, 512))
        self.smooth = nn.ModuleList(nn.Conv2d(256, 64, 3, padding=1) for _ in range(4))
        self.head = nn.Sequential(
            conv_block(256, 64),
            *(nn.ConvTranspose2d(64, 64, 2, 2), nn.BatchNorm2d(64), nn.ReLU()),
            nn.ConvTranspose2d(64, 1, 2, 2),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        levels = []
        for stage, lateral in zip(self.stages, self.lateral, strict=True):
            x = stage(x)
            levels.append(lateral(x))
        for index in (2, 1, 0):
            levels[index] = levels[index] + functional.interpolate(levels[index + 1], None, 2)

        maps = [smooth(level) for smooth, level in zip(self.smooth, levels, strict=True)]
        enlarged = [functional.interpolate(maps[index], None, 2**index) for index in (1, 2, 3)]
        return self.head(torch.cat([maps[0], *enlarged], dim=1))
