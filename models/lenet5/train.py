"""Trains LeNet-5 on Fashion-MNIST, and writes the model, its class names and sample images."""

import argparse
import gzip
from pathlib import Path

import numpy as np
import numpy.typing as npt
import torch
from PIL import Image
from torch import nn

CLASSES = [
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle_boot",
]
SAMPLE_CLASSES = ["trouser", "pullover", "sneaker", "bag", "ankle_boot"]

# Of the training images, with values in 0..1.
MEAN = 0.286
STD = 0.353

BATCH = 128

Bytes = npt.NDArray[np.uint8]


def read_split(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    """The images and labels of the split "train" or "t10k"."""
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28),
        np.frombuffer(labels, np.uint8, offset=8),
    )


def normalize(images: Bytes) -> torch.Tensor:
    return (torch.tensor(images).unsqueeze(1) / 255 - MEAN) / STD


class LeNet5(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, kernel_size=5, padding=2)
        self.conv2 = nn.Conv2d(6, 16, kernel_size=5)
        self.fc1 = nn.Linear(16 * 5 * 5, 120)
        self.fc2 = nn.Linear(120, 84)
        self.fc3 = nn.Linear(84, len(CLASSES))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = nn.functional.max_pool2d(self.conv1(x).relu(), 2)
        x = nn.functional.max_pool2d(self.conv2(x).relu(), 2)
        x = self.fc1(x.flatten(1)).relu()
        x = self.fc2(x).relu()
        return self.fc3(x)


def train(model: LeNet5, images: torch.Tensor, labels: torch.Tensor, epochs: int) -> None:
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=epochs * steps)

    for epoch in range(epochs):
        total_loss = 0.0
        for batch in torch.randperm(len(images))[: steps * BATCH].split(BATCH):
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total_loss += loss.item()
        print(f"epoch {epoch + 1}: loss {total_loss / steps:.3f}", flush=True)


def export(model: LeNet5, path: Path) -> None:
    torch.onnx.export(
        model,
        (torch.zeros(1, 1, 28, 28),),
        path,
        input_names=["input"],
        output_names=["logits"],
        dynamic_axes={"input": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def write_samples(folder: Path, images: Bytes, labels: Bytes) -> None:
    """Saves the first image of each sample class, named after its label."""
    folder.mkdir(exist_ok=True)
    for name in SAMPLE_CLASSES:
        Image.fromarray(images[labels == CLASSES.index(name)][0]).save(folder / f"{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output-dir", type=Path, default=Path(__file__).parent)
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()

    torch.manual_seed(0)
    train_images, train_labels = read_split(args.data, "train")
    test_images, test_labels = read_split(args.data, "t10k")

    model = LeNet5()
    train(model, normalize(train_images), torch.tensor(train_labels).long(), args.epochs)

    model.eval()
    with torch.no_grad():
        predictions = model(normalize(test_images)).argmax(1).numpy()
    print(f"test accuracy: {np.mean(predictions == test_labels):.2%}")

    args.output_dir.mkdir(parents=True, exist_ok=True)
    export(model, args.output_dir / "lenet5.onnx")
    (args.output_dir / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    write_samples(args.output_dir / "samples", test_images, test_labels)


if __name__ == "__main__":
    main()
