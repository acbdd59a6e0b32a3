"""The ways in which ONNX Runtime's own tools write a model, each as its manual shows it.

Each takes the source, the file to write, and feeds to calibrate with.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from measuring import Tensors

Tool = Callable[[Path, Path, Sequence[Tensors]], None]


def session_optimiser(source: Path, target: Path, _: Sequence[Tensors]) -> None:
    """At the highest level whose files are meant to run on other machines."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def transformer_optimiser(float16: bool = False, **fusions: bool) -> Tool:
    def write(source: Path, target: Path, _: Sequence[Tensors]) -> None:
        from onnxruntime.transformers.fusion_options import FusionOptions
        from onnxruntime.transformers.optimizer import optimize_model

        options = FusionOptions("bert")
        vars(options).update(fusions)
        model = optimize_model(str(source), "bert", optimization_options=options, opt_level=1)
        if float16:
            model.convert_float_to_float16(keep_io_types=True)
        model.save_model_to_file(str(target))

    return write


def dynamic_quantiser(*operators: str) -> Tool:
    def write(source: Path, target: Path, _: Sequence[Tensors]) -> None:
        from onnxruntime.quantization import quantize_dynamic

        # ONNX cannot infer the types of what comes out of com.microsoft's operators.
        extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(source, target, list(operators) or None, extra_options=extra)

    return write


def static_quantiser(form: str, activations: str, operators: Sequence[str] = ()) -> Tool:
    """The form is QDQ or QOperator, and the activations' type is one such as QUInt8."""

    def write(source: Path, target: Path, feeds: Sequence[Tensors]) -> None:
        from onnxruntime import quantization

        class Reader(quantization.CalibrationDataReader):
            remaining = iter(feeds)

            def get_next(self) -> Tensors | None:
                return next(self.remaining, None)

        with tempfile.TemporaryDirectory() as folder:
            prepared = Path(folder) / "prepared.onnx"
            quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
            quantization.quantize_static(
                prepared,
                target,
                Reader(),
                quantization.QuantFormat[form],
                list(operators) or None,
                activation_type=quantization.QuantType[activations],
            )

    return write


def block_quantiser(form: str = "QOperator", **settings: Any) -> Tool:
    def write(source: Path, target: Path, _: Sequence[Tensors]) -> None:
        from onnxruntime.quantization import QuantFormat
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        # For 4-bit types the quantiser claims this opset, and leaves the operators as they were.
        model = onnx.version_converter.convert_version(onnx.load(source), 21)
        quantiser = MatMulNBitsQuantizer(model, quant_format=QuantFormat[form], **settings)
        quantiser.process()
        quantiser.model.save_model_to_file(str(target))

    return write


def bnb4_quantiser(source: Path, target: Path, _: Sequence[Tensors]) -> None:
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantiser = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, block_size=64)
    quantiser.process()
    quantiser.model.save_model_to_file(str(target))


def build_decoder(repository: str, precision: str, target: Path) -> None:
    """With onnxruntime-genai's builder, which names its file model.onnx."""
    from huggingface_hub import snapshot_download

    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        command += ["-i", snapshot_download(repository), "-o", str(target.parent), "-c", cache]
        command += ["-p", precision, "--extra_options", "hf_token=false"]
        subprocess.run(command, check=True, stdout=sys.stderr)
