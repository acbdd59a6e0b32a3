"""The tasks that take pictures: classify and detect."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from mini_infer import _core
from mini_infer._errors import Error, WrongType
from mini_infer._values import Value, from_numpy, to_numpy
from mini_infer.tasks._model import Feed, TaskModel

Image = bytes | str | os.PathLike[str]
Finding = TypeVar("Finding")


@dataclass(frozen=True)
class Prediction:
    """A class, and how well it fits. Without a label file, the label is empty."""

    index: int
    label: str
    score: float


@dataclass(frozen=True)
class Box(Prediction):
    """A found object. `box` is left, top, right and bottom, in the upright picture's pixels."""

    box: tuple[float, float, float, float]


def _bytes_of(image: Image) -> bytes:
    if not isinstance(image, bytes | str | os.PathLike):
        raise WrongType(f"expected an image file's path or bytes, not {type(image).__name__}")
    return image if isinstance(image, bytes) else _core.read_file(Path(image))


class ImageModel(TaskModel, Generic[Finding]):
    """The steps before and after a run are apart, so that the server can queue the run."""

    def _prepare(self) -> None:
        self._input = _core.image_input(self.model.engine)
        for name in self.settings.get("inputs", ()):
            if name != self._input.name:
                raise Error(f"inputs.{name}: the model takes its images as '{self._input.name}'")
        self.limit_pixels(0)

    def limit_pixels(self, most: int) -> None:
        self._reader = _core.ImageReader(self.config, self._input, most)

    def make_feed(self, file: bytes) -> tuple[Feed, _core.Placement]:
        try:
            tensor, placement = self._reader.place(file)
        except Error as error:
            raise Error(f"the image {error}", error.code) from None

        if isinstance(rows := self._input.shape[0], int) and rows > 1:
            tensor = from_numpy(to_numpy(tensor).repeat(rows, axis=0))
        return [(self._input.name, tensor)], placement

    def read_outputs(self, outputs: list[Value], placement: _core.Placement) -> list[Finding]:
        raise NotImplementedError

    def examine(self, image: Image) -> list[Finding]:
        feed, placement = self.make_feed(_bytes_of(image))
        return self.read_outputs(self.run_feeds([feed])[0], placement)


class Classifier(ImageModel[Prediction]):
    """Names the best classes of a picture.

    `Classifier(target, **settings)` takes a config, a model or a model's folder, and the config's
    keys as keywords. Any number of threads may share it.
    """

    task = "classify"

    def _prepare(self) -> None:
        super()._prepare()
        self.output_names = [_core.rank_an_output(self.config, list(self.model.outputs))]
        self.model.check_outputs(self.output_names)
        self._ranking = _core.Ranking(self.config, self.output_names[0])

    def classify(self, image: Image) -> list[Prediction]:
        """The best classes of a PNG, JPEG or WebP file, which comes as its path or its bytes."""
        return self.examine(image)

    def read_outputs(self, outputs: list[Value], placement: _core.Placement) -> list[Prediction]:
        (scores,) = outputs
        rows = self._ranking.rank(scores) if isinstance(scores, _core.Tensor) else []
        if len(rows) not in (1, self._input.shape[0]):
            raise Error(f"output '{self.output_names[0]}' has no row of scores for each image")
        return [Prediction(best.index, best.label, best.score) for best in rows[0]]


class Detector(ImageModel[Box]):
    """Finds objects in a picture.

    `Detector(target, **settings)` takes a config, a model or a model's folder, and the config's
    keys as keywords. Any number of threads may share it.
    """

    task = "detect"

    def _prepare(self) -> None:
        super()._prepare()
        self._detection = _core.Detection(self.config, self.model.engine)
        self.output_names = self._detection.outputs

    def detect(self, image: Image) -> list[Box]:
        """The boxes in a PNG, JPEG or WebP file, which comes as its path or its bytes."""
        return self.examine(image)

    @staticmethod
    def draw(image: Image, boxes: Sequence[Box]) -> bytes:
        """A JPEG file of the picture with the boxes on it."""
        drawn = [_core.Box(box.index, box.label, box.score, *box.box) for box in boxes]
        return _core.draw_boxes(_bytes_of(image), drawn)

    def make_feed(self, file: bytes) -> tuple[Feed, _core.Placement]:
        feed, placement = super().make_feed(file)
        return feed + self._detection.other_inputs(placement), placement

    def read_outputs(self, outputs: list[Value], placement: _core.Placement) -> list[Box]:
        boxes = self._detection.boxes(outputs, placement)
        return [Box(box.index, box.label, box.score, box.box) for box in boxes]
