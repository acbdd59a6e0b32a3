"""OrtValue and IOBinding on every device. The toy's memory cannot be read from the host."""

import gc
import json
import os
import weakref

import numpy as np
import pytest
from support import PREFIX, assert_close, make_model, needs_gpu, node, randn

import mini_infer
from mini_infer import OrtValue

CUDA = pytest.param("cuda", marks=needs_gpu)

# A device records a run that repeats, and replays it from then on.
TURNS = 5


@pytest.fixture(params=["cpu", "toy", CUDA])
def device(request, monkeypatch):
    if request.param == "toy":
        monkeypatch.setenv("MINI_INFER_PACK_PATH", str(PREFIX / "examples/packs/toy_device"))
    return request.param


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def session_on(device, options=None, **provider_options):
    """Gives twice = x + x, and positive = relu(x)."""
    nodes = [node("Add", "x x", "twice"), node("Relu", "x", "positive")]
    model = make_model(nodes, {"x": ["n", 3]}, "twice positive").SerializeToString()
    provider = (f"{device.upper()}ExecutionProvider", provider_options)

    session = mini_infer.InferenceSession(model, options, [provider])
    assert session.get_providers()[0] == provider[0]
    return session


def test_values_are_made_updated_and_read_without_a_session(device):
    for dtype in (np.float32, np.float16, np.int64, np.bool_):
        first, second = (randn(5, 3) > 0).astype(dtype), (randn(3, 5) > 0).astype(dtype).T
        value = OrtValue.ortvalue_from_numpy(first, device, 0)
        other = OrtValue.ortvalue_from_shape_and_type([5, 3], dtype, device, 0)
        address = value.data_ptr()
        assert (value.device_name(), value.shape()) == (device, [5, 3])
        assert_close(value.numpy(), first)
        assert not other.numpy().any()

        value.update_inplace(second)
        other.update_inplace(value)
        assert value.data_ptr() == address != other.data_ptr()
        assert_close(other.numpy(), second)

    empty = OrtValue.ortvalue_from_numpy(np.zeros((0, 3), np.float32), device, 0)
    assert empty.numpy().shape == (0, 3)


def test_bound_values_are_read_and_written_at_every_run(device):
    session = session_on(device)
    x, twice = (OrtValue.ortvalue_from_shape_and_type([4, 3], np.float32, device) for _ in "ab")
    positive = np.zeros((4, 3), np.float32)

    binding = session.io_binding()
    binding.bind_input("x", device, 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_ortvalue_output("twice", twice)
    binding.bind_output("positive", "cpu", 0, 1, positive.shape, positive.ctypes.data)
    for _ in range(TURNS):
        x.update_inplace(values := randn(4, 3))
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)

        assert binding.get_outputs()[0].data_ptr() == twice.data_ptr()
        assert_close(twice.numpy(), 2 * values)
        assert_close(positive, np.maximum(values, 0))

    # The binding ends with its run.
    assert_close(session.run(["twice"], {"x": 3 * values})[0], 6 * values)
    assert_close(twice.numpy(), 2 * values)


def test_a_run_allocates_each_output_where_it_is_wanted(device):
    session = session_on(device)
    binding = session.io_binding()
    binding.bind_output("positive")
    binding.bind_output("twice", device)

    addresses = []
    for rows in (2, 2, 2, 2, 7, 0):
        binding.bind_cpu_input("x", x := randn(rows, 3))
        session.run_with_iobinding(binding)

        positive, twice = binding.get_outputs()
        addresses.append(twice.data_ptr())
        assert (positive.device_name(), twice.device_name()) == ("cpu", device)
        assert_close(positive.numpy(), np.maximum(x, 0))
        assert_close(binding.copy_outputs_to_cpu()[1], 2 * x)
    assert len(set(addresses[:4])) == 1


@pytest.mark.parametrize("binds_again", [False, True])
def test_an_output_becomes_the_next_input(device, binds_again):
    session, x = session_on(device), randn(2, 3)
    values = [OrtValue.ortvalue_from_numpy(x, device)]
    binding = session.io_binding()
    for turn in range(TURNS):
        binding.bind_ortvalue_input("x", values[-1])
        if binds_again or turn == 0:
            binding.bind_output("twice", device)
        session.run_with_iobinding(binding)
        values += binding.get_outputs()

    assert_close(values[-1].numpy(), 2**TURNS * x)
    assert_close(values[1].numpy(), (2 if binds_again else 2**TURNS) * x)


def test_an_output_may_overwrite_its_input(device):
    session, x = session_on(device), randn(2, 3)
    value = OrtValue.ortvalue_from_numpy(x.copy(), device)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("twice", value)
    binding.bind_output("positive", device)

    for turn in range(TURNS):
        session.run_with_iobinding(binding)
        assert_close(binding.get_outputs()[1].numpy(), 2**turn * np.maximum(x, 0))
    assert_close(session.run_with_ort_values(["twice"], {"x": value})[0].numpy(), 2**6 * x)


def test_a_binding_outlasts_a_change_of_providers(device):
    session, x = session_on("cpu"), randn(2, 3)
    binding = session.io_binding()
    session.set_providers([f"{device.upper()}ExecutionProvider"], [{"device_id": "0"}])

    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(x, device))
    binding.bind_output("twice", device)
    session.run_with_iobinding(binding)
    assert_close(binding.get_outputs()[0].numpy(), 2 * x)
    assert session.get_devices() == ["cpu" if device == "cpu" else f"{device}:0"]

    session.set_providers()
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}


def test_a_profile_names_the_provider(device, tmp_path):
    options = mini_infer.SessionOptions(enable_profiling=True)
    options.profile_file_prefix = str(tmp_path / "trace")
    session, x = session_on(device, options), randn(2, 3)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(x, device))
    binding.bind_ortvalue_output("twice", twice := OrtValue.ortvalue_from_numpy(0 * x, device))
    session.run_with_iobinding(binding)

    events = json.loads((tmp_path / session.end_profiling()).read_text())
    assert session.get_providers()[0] in [event["args"].get("provider") for event in events]
    assert_close(twice.numpy(), 2 * x)


def test_mistakes_are_named_and_the_session_runs_again(device):
    session = session_on(device)
    binding = session.io_binding()
    small = OrtValue.ortvalue_from_numpy(np.full((1, 3), 7, np.float32), device)

    def run_into_small():
        binding.bind_cpu_input("x", randn(2, 3))
        binding.bind_ortvalue_output("twice", small)
        session.run_with_iobinding(binding)

    for expected, call in [
        ("no output is bound", lambda: session.run_with_iobinding(binding)),
        ("no input 'z'", lambda: binding.bind_cpu_input("z", randn(1))),
        ("no output 'z'", lambda: binding.bind_output("z")),
        ("address is 0", lambda: binding.bind_input("x", device, 0, np.float32, [1, 3], 0)),
        ("negative", lambda: binding.bind_input("x", device, 0, np.float32, [-1, 3], 64)),
        ("strings", lambda: binding.bind_input("x", device, 0, 8, [1, 3], 64)),
        ("expected an OrtValue", lambda: binding.bind_ortvalue_output("twice", randn(1, 3))),
        ("int32.* cannot be copied", lambda: small.update_inplace(np.int32([1, 2, 3]))),
        (r"\[4\] cannot be copied", lambda: small.update_inplace(randn(4))),
        (r"'twice' is float32\[2, 3\], but is bound to float32\[1, 3\]", run_into_small),
    ]:
        with pytest.raises(mini_infer.Error, match=expected):
            call()

    with pytest.raises(ValueError, match="another session"):
        session_on(device).run_with_iobinding(binding)
    assert session.run(["twice"], {"x": [[1, 2, 3]]})[0].tolist() == [[2, 4, 6]]
    assert small.numpy().tolist() == [[7, 7, 7]]


def test_a_session_does_not_keep_a_bound_array():
    session, array = session_on("cpu"), randn(2, 3)
    binding = session.io_binding()
    binding.bind_cpu_input("x", randn(2, 3))
    binding.bind_ortvalue_output("twice", OrtValue.ortvalue_from_numpy(array))
    session.run_with_iobinding(binding)

    watched = weakref.ref(array)
    del array, binding
    gc.collect()
    assert watched() is None


def test_an_array_that_is_read_only_is_never_written_to():
    content = bytes(8)
    value = OrtValue.ortvalue_from_numpy(np.frombuffer(content, np.float32))
    value.update_inplace(np.float32([1, 2]))
    assert (content, value.numpy().tolist()) == (bytes(8), [1, 2])


@pytest.mark.parametrize("kind", ["cpu", CUDA])
def test_torch_s_tensors_are_bound_by_address(torch, kind):
    session = session_on(kind)
    binding = session.io_binding()
    for rows in (4, 4, 4, 4, 9):
        x = torch.from_numpy(randn(rows, 3)).to(kind)
        twice = torch.empty_like(x)
        binding.bind_input("x", kind, 0, np.float32, x.shape, x.data_ptr())
        binding.bind_output("twice", kind, 0, np.float32, twice.shape, twice.data_ptr())
        binding.bind_output("positive", kind)
        session.run_with_iobinding(binding)

        assert torch.equal(twice, 2 * x)
        assert torch.equal(torch.from_dlpack(binding.get_outputs()[1]), x.relu())

    shared = OrtValue.from_dlpack(x)
    shared.update_inplace(np.ones((9, 3), np.float32))
    assert (shared.data_ptr(), shared.device_name(), x.sum().item()) == (x.data_ptr(), kind, 27)


@needs_gpu
@pytest.mark.parametrize("order", ["default stream", "user_compute_stream", "synchronize_inputs"])
def test_a_run_comes_after_the_work_that_fills_its_input(torch, order):
    stream = torch.cuda.default_stream() if order == "default stream" else torch.cuda.Stream()
    options = {order: str(stream.cuda_stream)} if order == "user_compute_stream" else {}
    session = session_on("cuda", **options)

    x, twice = torch.zeros(2, 1024, 3, device="cuda")
    torch.cuda.synchronize()
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data_ptr())
    binding.bind_output("twice", "cuda", 0, np.float32, twice.shape, twice.data_ptr())

    with torch.cuda.stream(stream):
        for value in range(1, TURNS + 1):
            torch.cuda._sleep(50_000_000)
            x.fill_(value)
            if order == "synchronize_inputs":
                binding.synchronize_inputs()
            session.run_with_iobinding(binding)
            assert (twice == 2 * value).all()


@needs_gpu
def test_cuda_s_options_are_honoured_or_accepted():
    x, w = randn(256, 512), randn(512, 512)
    model = make_model(node("MatMul", "x w", "y"), {"x": x}, constants={"w": w}).SerializeToString()

    def product(**options):
        session = mini_infer.InferenceSession(model, None, [("CUDAExecutionProvider", options)])
        assert session.get_provider_options()["CUDAExecutionProvider"]["device_id"] == "0"
        return session.run(None, {"x": x})[0]

    exact = product(cudnn_conv_algo_search="HEURISTIC", gpu_mem_limit=2**64 - 1, use_tf32=0)
    rounded = product(use_tf32=1, gpu_mem_limit=2**31)
    assert mini_infer.get_device() == "GPU"
    assert_close(exact, x @ w)
    assert_close(rounded, x @ w, "tf32")
    assert not np.array_equal(rounded, exact)
    with pytest.raises(mini_infer.Error) as caught:
        product(gpu_mem_limit=1000)
    assert caught.value.code == mini_infer.StatusCode.OUT_OF_MEMORY


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_a_fork_a_device_s_value_raises(device):
    value = OrtValue.ortvalue_from_numpy(randn(3), device)
    value.update_inplace(randn(3))
    if (child := os.fork()) == 0:
        try:
            value.update_inplace(randn(3))
            os._exit(0 if device == "cpu" else 1)
        except mini_infer.Error as error:
            os._exit(0 if device != "cpu" and "after a fork" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
