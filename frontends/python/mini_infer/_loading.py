"""From a model's file or bytes, and ONNX Runtime's options, to the engine's session."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mini_infer import _core
from mini_infer._errors import (
    Error,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    StatusCode,
    unsupported,
)
from mini_infer._nvidia import load_wheel_libraries
from mini_infer._options import SessionOptions
from mini_infer._values import from_numpy

DeclaredShapes = dict[str, list[int | str]]

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


@contextmanager
def _invalid_as(kind: type[Error]) -> Iterator[None]:
    """The engine has one code for what ONNX Runtime tells apart by the stage that failed."""
    try:
        yield
    except InvalidArgument as error:
        raise kind(str(error), error.code) from None


def _check_not_cancelled(options: SessionOptions) -> None:
    if options._cancels_loading:
        raise Error("loading was cancelled by set_load_cancellation_flag", StatusCode.CANCELLED)


def _read(source: Path | bytes, options: SessionOptions) -> _core.Model:
    if isinstance(source, bytes):
        with _invalid_as(InvalidProtobuf):
            model = _core.Model.parse(source, os.fsencode(options._entries.get(_DATA_FOLDER, "")))
    else:
        with _invalid_as(InvalidProtobuf if source.exists() else NoSuchFile):
            model = _core.Model.read(source)

    for name, size in options._dims.items():
        model.fix_dim(name, size)
    for name, array in options._initializers.items():
        model.replace_initializer(name, from_numpy(array))
    return model


def _save_model(source: Path | bytes, options: SessionOptions) -> None:
    """Our optimisations live in the plan, so the best file to load later is the model as it is."""
    path = Path(options.optimized_model_filepath)
    if path.suffix == ".ort":
        raise unsupported("optimized_model_filepath", "it cannot write the ORT format")
    if options._dims or options._initializers:
        raise unsupported("optimized_model_filepath", "it cannot save a model that options change")

    content = source if isinstance(source, bytes) else source.read_bytes()
    try:
        _core.Model.parse(content, b"")
    except Error:
        raise unsupported("optimized_model_filepath", "it cannot copy external data") from None

    # Another session may be reading its weights from the old file.
    draft = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise Error(f"optimized_model_filepath: cannot write {path}: {error.strerror}") from None


def open_session(
    config: _core.RunConfig, model_bytes: bytes | None, options: SessionOptions
) -> tuple[_core.Session, DeclaredShapes]:
    """Without bytes, the model is the config's."""
    _check_not_cancelled(options)
    if config.uses_cuda:
        load_wheel_libraries()

    if model_bytes is None and config.has_plan_file:
        if options._dims or options._initializers or options.optimized_model_filepath:
            raise Error(
                "add_free_dimension_override_by_name, add_initializer and "
                "optimized_model_filepath need an ONNX model, not a plan file"
            )
        return _core.Session(config, None), {}

    source = config.model if model_bytes is None else model_bytes
    model = _read(source, options)
    if options.optimized_model_filepath:
        _save_model(source, options)
    with _invalid_as(InvalidGraph):
        session = _core.Session(config, model)

    _check_not_cancelled(options)
    return session, model.declared_shapes
