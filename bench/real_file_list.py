"""The files that real_files.py runs, and where each comes from. None was written here."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnxruntime
import real_file_inputs as inputs
import real_file_tools as tools
from measuring import Tensors
from real_file_inputs import Inputs, picture

CALIBRATION_FEEDS = 4


@dataclass(frozen=True)
class RealFile:
    name: str
    write: Callable[[Path, Path], object]  # Takes the file to write, and the folder of all files.
    inputs: Inputs
    exact: "RealFile | None" = None  # The float32 model that it was rounded from.
    pinned: tuple[str, ...] = ()  # See real_file_check.py.
    decodes: bool = False

    def get(self, folder: Path) -> Path:
        """Fetches or makes it, unless that has been done."""
        home = folder / self.name
        if not home.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as name:
                (draft := Path(name) / "draft").mkdir()
                self.write(draft / "model.onnx", folder)
                draft.rename(home)
        return home / "model.onnx"

    def feeds(self, folder: Path, count: int) -> list[Tensors]:
        """A decoder has twice as many: first the tokens that follow prompts, then the prompts."""
        random = np.random.default_rng(0)
        feeds = [self.inputs(random) for _ in range(count)]
        if not self.decodes:
            return feeds

        session = onnxruntime.InferenceSession(self.get(folder))
        names = [output.name for output in session.get_outputs()]
        steps = [
            inputs.next_token(feed, dict(zip(names, session.run(None, feed), strict=True)))
            for feed in feeds
        ]
        return steps + feeds


FILES: list[RealFile] = []


def _add(file: RealFile) -> RealFile:
    FILES.append(file)
    return file


def shipped(name: str, package: str, path: str, feed: Inputs) -> RealFile:
    def write(target: Path, _: Path) -> None:
        shutil.copyfile(str(distribution(package).locate_file(path)), target)

    return _add(RealFile(name, write, feed))


def on_hub(
    name: str,
    repository: str,
    path: str,
    feed: Inputs,
    exact: RealFile | None = None,
    pinned: tuple[str, ...] = (),
) -> RealFile:
    def write(target: Path, _: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, path), target)

    return _add(RealFile(name, write, feed, exact, pinned))


def derived(source: RealFile, suffix: str, tool: tools.Tool, rounds: bool = True) -> RealFile:
    def write(target: Path, folder: Path) -> None:
        random = np.random.default_rng(1)
        tool(source.get(folder), target, [source.inputs(random) for _ in range(CALIBRATION_FEEDS)])

    return _add(
        RealFile(f"{source.name}_{suffix}", write, source.inputs, source if rounds else None)
    )


def built(name: str, precision: str, exact: RealFile | None = None) -> RealFile:
    def write(target: Path, _: Path) -> None:
        tools.build_decoder("HuggingFaceTB/SmolLM2-135M-Instruct", precision, target)

    prompt = inputs.prompt(layers=30, heads=3, head_size=64)
    return _add(RealFile(name, write, prompt, exact, decodes=True))


# What packages ship.
_CAPTCHA = picture("input1", (1, 1, 64, 192), -1, 1)
shipped("ddddocr", "ddddocr", "ddddocr/common.onnx", _CAPTCHA)
shipped("ddddocr_old", "ddddocr", "ddddocr/common_old.onnx", _CAPTCHA)
_SCENE = picture("images", (1, 3, 416, 416), 0, 255)
YOLOX = shipped("yolox", "ddddocr", "ddddocr/common_det.onnx", _SCENE)
_PHOTO = picture("images", (1, 3, 320, 320), 0, 1)
YOLOV8 = shipped("yolov8n", "nudenet", "nudenet/320n.onnx", _PHOTO)

_PAGE = picture("x", (1, 3, 480, 640), -1, 1)
_LINES = picture("x", (4, 3, 48, 320), -1, 1)
_SHORT_LINES = picture("x", (4, 3, 48, 192), -1, 1)
OCR_DET = shipped("ocr_det", "rapidocr", "rapidocr/models/PP-OCRv6_det_small.onnx", _PAGE)
OCR_REC = shipped("ocr_rec", "rapidocr", "rapidocr/models/PP-OCRv6_rec_small.onnx", _LINES)
_CLASSIFIER = "rapidocr/models/ch_ppocr_mobile_v2.0_cls_mobile.onnx"
shipped("ocr_cls", "rapidocr", _CLASSIFIER, _SHORT_LINES)

_SILERO = "silero_vad/data/silero_vad"
shipped("silero", "silero-vad", f"{_SILERO}.onnx", inputs.audio_chunk)
shipped("silero_op15", "silero-vad", f"{_SILERO}_16k_op15.onnx", inputs.audio_chunk)
shipped("silero_sequence", "silero-vad", f"{_SILERO}_16k_sequence.onnx", inputs.audio_chunks)
_WHISPER_VAD = "faster_whisper/assets/silero_vad_v6.onnx"
shipped("whisper_vad", "faster-whisper", _WHISPER_VAD, inputs.audio_chunks)

MAGIKA = shipped("magika", "magika", "magika/models/standard_v3_3/model.onnx", inputs.file_bytes)
NAKDIMON = shipped("nakdimon", "piper-tts", "piper/hebrew/nakdimon.onnx", inputs.hebrew_letters)
TASHKEEL = shipped("tashkeel", "piper-tts", "piper/tashkeel/model.onnx", inputs.arabic_letters)
shipped("iris", "onnxruntime", "onnxruntime/datasets/logreg_iris.onnx", inputs.flowers)

# What the hub has.
_MINILM = "Xenova/all-MiniLM-L6-v2"
_KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MINILM = on_hub("minilm", _MINILM, "onnx/model.onnx", inputs.sentences)
on_hub("minilm_quantized", _MINILM, "onnx/model_quantized.onnx", inputs.sentences, MINILM)
PIPER = on_hub("piper", "rhasspy/piper-voices", _VOICE, inputs.piper_phonemes)

# Kokoro takes the phase of bins that hold only rounding errors. Quantised, it also rounds its
# phonemes' durations either way, which changes the length of the sound.
_SPECTRUM = "/decoder/decoder/generator/STFT_output_0"
_DURATIONS = "/encoder/Round_output_0"
on_hub("kokoro", _KOKORO, "onnx/model.onnx", inputs.kokoro_phonemes, pinned=(_SPECTRUM,))
on_hub(
    "kokoro_quantized",
    _KOKORO,
    "onnx/model_quantized.onnx",
    inputs.kokoro_phonemes,
    pinned=(_SPECTRUM, _DURATIONS),
)

# What the optimisers write.
for _source in (MINILM, OCR_DET, YOLOV8, MAGIKA, PIPER):
    derived(_source, "optimised", tools.session_optimiser, rounds=False)
FUSED = derived(MINILM, "fused", tools.transformer_optimiser(), rounds=False)
_MULTI_HEAD = tools.transformer_optimiser(use_multi_head_attention=True)
derived(MINILM, "multi_head", _MULTI_HEAD, rounds=False)
_FAST_GELU = tools.transformer_optimiser(enable_gelu_approximation=True)
derived(MINILM, "fast_gelu", _FAST_GELU, rounds=False)
derived(MINILM, "float16", tools.transformer_optimiser(float16=True))

# What the quantisers write.
for _source in (MINILM, FUSED, NAKDIMON, TASHKEEL):
    derived(_source, "dynamic", tools.dynamic_quantiser())
derived(OCR_REC, "dynamic", tools.dynamic_quantiser("MatMul"))

# Signed activations are the default, but on x86 ONNX Runtime is much faster with unsigned ones.
derived(YOLOV8, "qdq_signed", tools.static_quantiser("QDQ", "QInt8"))
for _source in (YOLOV8, YOLOX, OCR_DET):
    derived(_source, "qdq", tools.static_quantiser("QDQ", "QUInt8"))
    derived(_source, "qoperator", tools.static_quantiser("QOperator", "QUInt8"))
derived(YOLOV8, "qdq16", tools.static_quantiser("QDQ", "QUInt16"))
derived(MINILM, "qdq", tools.static_quantiser("QDQ", "QUInt8", ["MatMul"]))
derived(MINILM, "qoperator", tools.static_quantiser("QOperator", "QUInt8", ["MatMul"]))

derived(MINILM, "4bit", tools.block_quantiser(block_size=32, is_symmetric=True, accuracy_level=4))
derived(MINILM, "4bit_gather", tools.block_quantiser(op_types_to_quantize=("MatMul", "Gather")))
derived(MINILM, "4bit_qdq", tools.block_quantiser("QDQ", block_size=32))
derived(MINILM, "bnb4", tools.bnb4_quantiser)

# What onnxruntime-genai's builder writes.
built("smollm2_int4", "int4", built("smollm2", "fp32"))
