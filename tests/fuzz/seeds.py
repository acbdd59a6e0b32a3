"""seeds.py FOLDER MINI_INFER  writes each fuzzer's first inputs, into a subfolder of its name.

The models are ONNX's conformance cases and the tests' own, so none is stored in the repository.
"""

import io
import logging
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import classic_seeds
import conformance
import cuda_cases
import microsoft_seeds
import numpy as np
import onnx
import test_cpu_low_precision as low_precision
from onnx import numpy_helper
from PIL import Image
from support import ROOT, reseed
from support.quantization import quantize
from test_attention_masks import random_terms
from test_random_graphs import RandomImageGraph, RandomTextGraph

LARGEST_SEED = 16_000
MODELS_FOR_A_PLAN = 25

EVERY_KEY = """\
model: &name model.onnx
devices: [cuda:0, cuda:1]
precision: FP16
threads: 4
pack_dirs: [plugins, ~/packs]
prefer_packs: [acme_conv]
packs: [cpu_basic]
cpu_fallback: error
optimize: false
nodes: {"/head/*": {precision: fp32, pack: cuda_matmul}}
dims: {batch: {opt: 8, max: 32}, seq: 128}
seed: 7
memory_limit: 1.5 GiB
cache_dir: *name
log_level: info
on_error: stop
state: {"present.*": "past.*"}
x-image: &image {mean: 0.5}
inputs:
  other: {<<: [*image, {std: 2}], crop: 8}
  ids: ids.npy
  input: {image: a.png, crop: 224, scale: 0.5, channel_order: bgr, layout: nhwc}
"""


def with_constants(model, inputs, kinds):
    """A copy in which the inputs of these NumPy kinds are constants, and so can be mutated."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for declared, array in zip(model.graph.input, inputs, strict=False):
        if isinstance(array, np.ndarray | np.generic) and array.dtype.kind in kinds:
            copy.graph.input.remove(declared)
            copy.graph.initializer.append(numpy_helper.from_array(np.asarray(array), declared.name))
    return copy


def open_some_sizes(model, choice):
    """Equal sizes get one name, so that they still agree."""
    dims = [dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim]
    opened = {size for size in sorted({dim.dim_value for dim in dims}) if choice.random() < 0.4}
    for dim in dims:
        if dim.dim_value in opened:
            dim.dim_param = f"was{dim.dim_value}"


def conformance_models():
    choice = random.Random(0)
    for case in conformance.node_cases():
        kinds = choice.choice(["", "ib", "ibV", "ibfOV"])
        model = with_constants(case.model, case.data_sets[0][0], kinds)
        if choice.random() < 0.5:
            open_some_sizes(model, choice)

        # Planning does not read these, so mutating them would be wasted.
        for output in model.graph.output:
            output.ClearField("type")
        yield model


def own_models():
    for family in cuda_cases.FAMILIES:
        yield from (model for model, _ in family())
    for seed in range(40):
        yield RandomImageGraph(seed).build()
        yield RandomTextGraph(seed).build()
    for graph, output in map(random_terms, range(20)):
        yield graph.model(output)
    yield from microsoft_seeds.models()

    with tempfile.TemporaryDirectory() as name:
        network, images = low_precision.small_network(), low_precision.images()
        yield quantize(network, Path(name), images, per_channel=True)
        yield quantize(network, Path(name))


def tensor_files():
    for dtype in ("<f4", ">f8", "<i8", "u1", "?", "<f2"):
        array = np.arange(6).reshape(2, 3).astype(dtype)
        for stored in (array, array.T, array[:0]):
            file = io.BytesIO()
            np.save(file, stored)
            yield file.getvalue()

        for save in (np.savez, np.savez_compressed):
            file = io.BytesIO()
            save(file, x=array, y=array.T)
            yield file.getvalue()

        native = array.astype(array.dtype.newbyteorder("="))
        code = onnx.helper.np_dtype_to_tensor_dtype(native.dtype)
        yield numpy_helper.from_array(native, "x").SerializeToString()
        yield onnx.helper.make_tensor("x", code, [2, 3], native.flatten()).SerializeToString()

    words = np.array([["é", ""], ["a b", "1"]])
    for stored in (words, words.T, words.astype(">U3"), np.char.encode(words)):
        file = io.BytesIO()
        np.save(file, stored)
        yield file.getvalue()
    yield numpy_helper.from_array(words.astype(object), "x").SerializeToString()

    for name in ("INT4", "UINT2", "FLOAT4E2M1", "FLOAT8E4M3FN"):
        code = onnx.TensorProto.DataType.Value(name)
        small = np.arange(3).astype(onnx.helper.tensor_dtype_to_np_dtype(code))
        yield numpy_helper.from_array(small, "x").SerializeToString()
        yield onnx.helper.make_tensor("x", code, [3], small).SerializeToString()


def configs():
    yield from (path.read_bytes() for path in sorted((ROOT / "configs").glob("*.yaml")))
    yield from (EVERY_KEY.encode(), EVERY_KEY.encode("utf-16"))
    yield from (b"dims.batch.opt=8", b"inputs.input.1.mean=[0.5, 1]")


def labels():
    yield from (b"cat\r\ndog\r\n", "cat\ndog".encode("utf-16"), b"1: 'b',\n0: 'a',\n")
    yield from (b"x = {0: 'a\\'s', 1: \"\\xe9\",}  # c", b'{"id2label": {"0": ["n", "a"]}}')
    yield from (b'[{"id": 1, "name": "a"}, [2, "b"]]', b"names:\n  0: &a a\n  1: *a\n")
    yield from (b'Title\nindex;mid;name\n1;x;"a""b"\n0;y;c\n', b"a\t1\nb\t0\n")


def language_model_settings():
    yield b'{"n_positions": 9, "eos_token_id": [1, 2], "do_sample": true, "temperature": 0.5}'
    yield b'{"text_config": {"vocab_size": 7}, "decoder_start_token_id": 1, "top_k": null}'
    yield (
        b'{"search": {"top_p": 1}, "model": {"context_length": 8, "decoder": {"filename": "a", '
        b'"num_hidden_layers": 2, "inputs": {"past_key_names": "p%d"}, "outputs": {"logits": ""}}}}'
    )


def images():
    exif = Image.Exif()
    exif[0x0112] = 6
    picture = Image.radial_gradient("L").resize((19, 11))
    forms = [("PNG", mode, {}) for mode in ("1", "P", "LA", "RGBA", "I;16")]
    forms += [("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")]
    forms += [("JPEG", "RGB", {"progressive": True})]
    forms += [("WEBP", "RGB", {}), ("WEBP", "RGBA", {"lossless": True})]
    for kind, mode, options in forms:
        file = io.BytesIO()
        picture.convert(mode).save(file, kind, exif=exif, **options)
        yield file.getvalue()


def plan_files(models, command):
    """Those that are refused give none."""
    with tempfile.TemporaryDirectory() as name:
        model, plan = Path(name) / "model.onnx", Path(name) / "model.plan"
        for content in models:
            model.write_bytes(content)
            done = subprocess.run([command, "build", model, "-o", plan], capture_output=True)
            assert done.returncode in (0, 1), done.stderr
            if done.returncode == 0:
                yield plan.read_bytes()


def write(folder, contents):
    folder.mkdir(parents=True, exist_ok=True)
    for index, content in enumerate(contents):
        (folder / f"seed{index}").write_bytes(content)


def main(folder, command):
    logging.disable(logging.WARNING)  # The quantiser's advice.
    reseed("fuzz")
    models = [model.SerializeToString() for model in (*conformance_models(), *own_models())]
    small = [content for content in models if len(content) <= LARGEST_SEED]
    with_bodies = [content for content in small if b"body" in content or b"_branch" in content]

    classic = [model.SerializeToString() for model in classic_seeds.models()]

    write(folder / "model", small + classic)
    write(folder / "config", configs())
    write(folder / "labels", labels())
    write(folder / "model_folder", language_model_settings())
    write(folder / "image", images())
    write(folder / "tensor_file", tensor_files())
    planned = small[::MODELS_FOR_A_PLAN] + with_bodies[::2] + small[-12:] + classic
    write(folder / "plan_file", plan_files(planned, command))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
