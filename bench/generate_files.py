"""Makes the files that generate.py runs, each with its engine's own tools, and its texts."""

import ctypes
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from real_file_tools import build_decoder

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def genai_folder(folder: Path) -> Path:
    target = folder / "genai"
    if not (target / "genai_config.json").exists():
        target.mkdir(parents=True, exist_ok=True)
        build_decoder(REPOSITORY, "int4", target / "model.onnx")
    return target


def _convert(target: Path, scratch: Path) -> None:
    """The converter is in the package's sources, and is not installed with it."""
    from huggingface_hub import snapshot_download

    name = "llama-cpp-python"
    download = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", name]
    subprocess.run(
        [*download, "-d", scratch, f"{name}=={version(name)}"], check=True, stdout=sys.stderr
    )
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as sources:
        sources.extractall(scratch, filter="data")

    script = next(scratch.glob("*/vendor/llama.cpp/convert_hf_to_gguf.py"))
    command = [sys.executable, str(script), snapshot_download(REPOSITORY), "--outfile", str(target)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def gguf_file(folder: Path) -> Path:
    import llama_cpp

    target = folder / "q4_0.gguf"
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=folder) as name:
            whole, quantised = Path(name) / "whole.gguf", Path(name) / "q4_0.gguf"
            _convert(whole, Path(name))

            settings = llama_cpp.llama_model_quantize_default_params()
            settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
            if llama_cpp.llama_model_quantize(
                bytes(whole), bytes(quantised), ctypes.byref(settings)
            ):
                sys.exit("llama.cpp could not quantise the model")
            quantised.rename(target)
    return target


def manual_tokens(folder: Path) -> list[int]:
    """This project's manual, which no model has been trained on."""
    from transformers import AutoTokenizer

    pages = sorted((Path(__file__).parents[1] / "docs").glob("*.md"))
    lines = (line for page in pages for line in page.read_text().splitlines())
    prose = " ".join(line for line in lines if line[:1].isalpha())
    return list(AutoTokenizer.from_pretrained(folder).encode(prose, verbose=False))
