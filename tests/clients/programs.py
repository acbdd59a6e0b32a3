"""Programs as the users of each library write them. They know nothing of Mini-Infer.

`python programs.py NAME FILE` pickles what one of them returns. They run in a shared folder.
"""

import io
import pickle
import shutil
import sys
import wave
from pathlib import Path

import numpy as np

TEXTS = ["The cat sat on the mat.", "Quarterly earnings rose by four percent in Europe.", "Hi"]
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def minilm():
    """A folder with the model at its top, as fastembed wants it."""
    from huggingface_hub import snapshot_download

    if not Path("minilm").exists():
        shutil.copytree(snapshot_download("Xenova/all-MiniLM-L6-v2"), "minilm")
        shutil.move("minilm/onnx/model.onnx", "minilm")
        shutil.rmtree("minilm/onnx")
    return "minilm"


def picture(text, size):
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).text((12, 8), text, "black", ImageFont.load_default(36), spacing=30)
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def speech():
    """What the program `piper` said, at 16 kHz."""
    with wave.open("speech.wav") as file:
        samples = np.frombuffer(file.readframes(-1), np.int16) / 32768
        places = np.arange(0, len(samples), file.getframerate() / 16000)
    return np.interp(places, np.arange(len(samples)), samples).astype(np.float32)


def fastembed():
    from fastembed import TextEmbedding

    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=minilm())
    in_workers = model.embed(TEXTS * 2, batch_size=2, parallel=2)
    return [np.stack(list(model.embed(TEXTS))), np.stack(list(in_workers))]


def optimum():
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    inputs = AutoTokenizer.from_pretrained(minilm())(TEXTS, padding=True, return_tensors="pt")
    model = ORTModelForFeatureExtraction.from_pretrained(minilm())
    plain = model(**inputs).last_hidden_state.numpy()
    model.use_io_binding = True
    return [plain, model(**inputs).last_hidden_state.numpy()]


def optimum_generation():
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    name = "distilbert/distilgpt2"
    if not Path("gpt2").exists():
        ORTModelForCausalLM.from_pretrained(name, export=True).save_pretrained("gpt2")

    inputs = AutoTokenizer.from_pretrained(name)("Once upon a time", return_tensors="pt")
    models = (ORTModelForCausalLM.from_pretrained("gpt2", use_io_binding=b) for b in (False, True))
    return [model.generate(**inputs, max_new_tokens=12).tolist() for model in models]


def optimum_translation():
    from optimum.onnxruntime import ORTModelForSeq2SeqLM, pipeline

    name = "google-t5/t5-small"
    if not Path("t5").exists():
        ORTModelForSeq2SeqLM.from_pretrained(name, export=True).save_pretrained("t5")

    models = (ORTModelForSeq2SeqLM.from_pretrained("t5", use_io_binding=b) for b in (False, True))
    return [pipeline("translation_en_to_de", model, tokenizer=name)(TEXTS[0]) for model in models]


def sentence_transformers():
    from sentence_transformers import SentenceTransformer

    # The second has no ONNX file, and is exported first.
    names = [minilm(), "sentence-transformers/all-MiniLM-L6-v2"]
    return [SentenceTransformer(name, backend="onnx").encode(TEXTS) for name in names]


def rapidocr():
    from rapidocr import RapidOCR

    result = RapidOCR()(picture("Invoice 20931\nTotal due: 48.50", (420, 160)))
    assert "20931" in result.txts[0]
    return [result.txts, result.boxes, np.float32(result.scores)]


def ddddocr():
    from ddddocr import DdddOcr

    image = picture("7k3m9", (140, 60))
    texts = [DdddOcr(show_ad=False, beta=beta).classification(image) for beta in (False, True)]
    grid = picture("7 K 3 M\nA 9 # W", (300, 160))
    boxes = DdddOcr(show_ad=False, det=True, ocr=False).detection(grid)
    assert all(texts) and boxes
    return [texts, boxes]


def piper():
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = PiperVoice.load(model, config)
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    chunks = list(voice.synthesize("Good morning. The train leaves at nine.", without_noise))
    assert len(next(iter(voice.synthesize("With noise."))).audio_float_array) > 1000

    if not Path("speech.wav").exists():
        with wave.open("speech.wav", "wb") as file:
            file.setparams((1, 2, chunks[0].sample_rate, 0, "NONE", ""))
            for chunk in chunks:
                file.writeframes(bytes(2 * chunk.sample_rate) + chunk.audio_int16_bytes)
    return [chunk.audio_float_array for chunk in chunks]


def kokoro():
    """Only the sound's length: bench/real_file_check.py says why, and compares the rest."""
    from huggingface_hub import hf_hub_download
    from kokoro_onnx import Kokoro

    np.savez("voices.npz", plain=np.zeros((510, 1, 256), np.float32))
    model = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    sound, rate = Kokoro(model, "voices.npz").create("Hello world.", "plain", trim=False)
    assert 0 < sound.std() < np.inf
    return [sound.shape, rate]


def piper_tashkeel():
    from piper.tashkeel import TashkeelDiacritizer

    text = "ذهب الولد إلى المدرسة"
    marked = TashkeelDiacritizer()(text)
    assert len(marked) > len(text)
    return [marked]


def faster_whisper():
    from faster_whisper.vad import VadOptions, get_speech_timestamps, get_vad_model

    spans = get_speech_timestamps(speech(), VadOptions(min_silence_duration_ms=300))
    assert len(spans) == 2
    return [spans, get_vad_model()(speech()[: 512 * 100])]


def silero_vad():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio, results = torch.from_numpy(speech()), []
    for opset in (15, 16):
        model = load_silero_vad(onnx=True, opset_version=opset)
        results += [get_speech_timestamps(audio, model), model.audio_forward(audio, 16000).numpy()]
    assert len(results[0]) >= 2
    return [*results, model.audio_forward(audio[::2], 8000).numpy()]


def magika():
    from magika import Magika

    contents = [Path(__file__).read_bytes(), picture("Hello", (200, 60))]
    results = list(map(Magika().identify_bytes, contents))
    labels = [str(result.output.label) for result in results]
    assert labels == ["python", "png"]
    return [labels, np.float32([result.score for result in results])]


if __name__ == "__main__":
    results = globals()[sys.argv[1]]()
    Path(sys.argv[2]).write_bytes(pickle.dumps((sys.modules["onnxruntime"].__file__, results)))
