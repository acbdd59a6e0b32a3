"""PyTorch's tensors through DLPack. scripts/test does not install PyTorch, so these may skip."""

import os
from types import SimpleNamespace

import pytest
from support import ROOT, assert_close, make_model, needs_gpu, node, randn

import mini_infer

torch = pytest.importorskip("torch")

DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def doubling(device, **settings):
    model = make_model(node("Add", "x x", "y"), {"x": ["a", "b"]})
    return mini_infer.InferenceSession(model.SerializeToString(), device=device, **settings)


@pytest.mark.parametrize("device", DEVICES)
def test_tensors_stay_on_their_device(device):
    session = doubling(device)
    inputs = [torch.from_numpy(randn(5, 7)).to(device) for _ in range(6)]
    inputs += [inputs[0].T, inputs[1][1:], inputs[2][:0]]
    outputs = [torch.from_dlpack(session.run_dlpack(None, {"x": x})[0]) for x in inputs]
    for x, y in zip(inputs, outputs, strict=True):
        assert y.device == x.device
        assert torch.equal(y, 2 * x)
    assert_close(session.run(None, {"x": inputs[0]})[0], 2 * inputs[0].cpu().numpy())


@pytest.mark.parametrize("device", DEVICES)
def test_a_model_gives_the_answers_that_it_gives_for_numpy(device):
    session = mini_infer.InferenceSession(ROOT / "models/lenet5/lenet5.onnx", device=device)
    for batch in (4, 4, 4, 4, 1, 4):
        images = randn(batch, 1, 28, 28)
        (logits,) = session.run_dlpack(None, {"input": torch.from_numpy(images).to(device)})
        assert_close(
            torch.from_dlpack(logits).cpu().numpy(), session.run(None, {"input": images})[0]
        )


def test_a_tensor_that_needs_a_gradient_says_what_to_do():
    with pytest.raises(mini_infer.Error, match=r"input 'x'.*detach"):
        doubling("cpu").run(None, {"x": torch.ones(2, 2, requires_grad=True)})


@needs_gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_run_waits_for_the_stream_that_fills_its_input(own_stream):
    session = doubling("cuda")
    x = torch.zeros(1024, 1024, device="cuda")
    torch.cuda.synchronize()

    with torch.cuda.stream(torch.cuda.Stream() if own_stream else torch.cuda.default_stream()):
        for value in range(1, 7):
            torch.cuda._sleep(50_000_000)
            x.fill_(value)
            y = torch.from_dlpack(session.run_dlpack(None, {"x": x})[0])
            assert (y == 2 * value).all()


@needs_gpu
@pytest.mark.parametrize(("rows", "runs"), [(4, 150), (20_000, 8)])
def test_a_result_that_is_let_go_lasts_while_another_stream_reads_it(rows, runs):
    session, side, seen = doubling("cuda"), torch.cuda.Stream(), []
    inputs = [torch.full((rows, 1024), float(value), device="cuda") for value in range(runs)]
    for x in inputs:
        y = torch.from_dlpack(session.run_dlpack(None, {"x": x})[0])
        with torch.cuda.stream(side):
            torch.cuda._sleep(10_000_000)
            seen.append(y[0, :1].clone())
        del y

    torch.cuda.synchronize()
    assert torch.cat(seen).tolist() == list(range(0, 2 * runs, 2))


@needs_gpu
def test_a_strided_producer_and_a_copied_result_on_the_device():
    x = torch.from_numpy(randn(6, 9)).cuda().T[1::2]
    foreign = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)
    (y,) = doubling("cuda").run_dlpack(None, {"x": foreign})

    copy = torch.utils.dlpack.from_dlpack(y.__dlpack__(copy=True))
    assert torch.equal(copy, 2 * x)
    copy.zero_()
    assert torch.equal(torch.from_dlpack(y), 2 * x)


@needs_gpu
def test_map_copies_a_device_tensor_that_is_filled_again():
    x = torch.zeros(2, 2, device="cuda")
    session = doubling(None, devices=["cuda:0", "cuda:0"])
    results = session.map({"x": x.fill_(value)} for value in range(50))
    assert [y[0, 0] for (y,) in results] == list(range(0, 100, 2))


@needs_gpu
def test_a_cuda_tensor_is_refused_by_a_cpu_session():
    with pytest.raises(mini_infer.Error, match="cuda:0"):
        doubling("cpu").run(None, {"x": torch.ones(2, 2, device="cuda")})


@needs_gpu
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_cuda_session_raises_after_a_fork():
    session = doubling("cuda")
    session.run(None, {"x": [[1]]})
    if os.fork() == 0:
        try:
            session.run(None, {"x": [[1]]})
        except mini_infer.Error as error:
            os._exit(0 if "after a fork" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.wait()[1] == 0
    assert session.run(None, {"x": [[2]]})[0].tolist() == [[4]]
