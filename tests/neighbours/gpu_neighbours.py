"""Sessions on the GPU beside a thread that uses it as other libraries do.

The neighbour calls the driver, as every library does in the end. test_gpu_neighbours.py runs each
scenario in a process of its own, since the failure to fear is a crash.
"""

import ctypes
import gc
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p

import numpy as np
from support import assert_close, expected_outputs, make_model, node, randn, reseed

import mini_infer

NON_BLOCKING = 1
GLOBAL_MODE = 0
CAPTURING = 1
RUNS_TO_REPLAY = 5

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    status = getattr(driver, name)(*arguments)
    assert status == 0, f"the neighbour's {name} failed with {status}"


def make(name, *arguments):
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result


class Neighbour:
    """Each public method is one habit. It belongs to the thread that makes it."""

    def __init__(self):
        call("cuInit", 0)
        call("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))
        self.stream = make("cuStreamCreate", NON_BLOCKING)
        self.word = make("cuMemAlloc_v2", c_size_t(4))
        self.count = 0

    def synchronize(self):
        call("cuCtxSynchronize")

    def allocate(self):
        call("cuMemFree_v2", make("cuMemAlloc_v2", c_size_t(4 << 20)))
        call("cuMemFreeHost", make("cuMemAllocHost_v2", c_size_t(4096)))

    def use_legacy_stream(self):
        self._write(None)
        self._read(None)

    def use_own_stream(self):
        self._write(self.stream)
        self._read(self.stream)

    def capture(self):
        with self.capturing():
            time.sleep(0.002)

    @contextmanager
    def capturing(self):
        """In the strictest mode, which is PyTorch's. Yields a check that the capture is intact."""

        def is_intact():
            status = ctypes.c_int()
            call("cuStreamIsCapturing", self.stream, byref(status))
            return status.value == CAPTURING

        call("cuStreamBeginCapture_v2", self.stream, GLOBAL_MODE)
        self._write(self.stream)
        yield is_intact

        graph = c_void_p()
        call("cuStreamEndCapture", self.stream, byref(graph))
        executable = make("cuGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0))
        call("cuGraphLaunch", executable, self.stream)
        self._read(self.stream)
        call("cuGraphExecDestroy", executable)
        call("cuGraphDestroy", graph)

    def _write(self, stream):
        self.count += 1
        call("cuMemsetD32Async", self.word, self.count, c_size_t(1), stream)

    def _read(self, stream):
        value = ctypes.c_int()
        call("cuMemcpyDtoHAsync_v2", byref(value), self.word, c_size_t(4), stream)
        call("cuStreamSynchronize", stream)
        assert value.value == self.count


class Workload:
    """A model that reaches our kernels, cuDNN with its side streams, cuBLASLt, and a plugin that
    allocates for itself."""

    def __init__(self, seed):
        reseed(str(seed))
        self.random = random.Random(seed)
        nodes = [
            node("Conv", "x w1 b1", "grouped", pads=[1] * 4, group=4),
            node("Relu", "grouped", "active"),
            node("Resize", "active _ scales", "larger", mode="linear"),
            node("Conv", "larger w2", "dense", pads=[1] * 4),
            node("GlobalAveragePool", "dense", "pooled"),
            node("Flatten", "pooled", "flat"),
            node("MatMul", "flat w3", "y"),
        ]
        constants = {
            "w1": randn(128, 3, 3, 3) / 5,
            "b1": randn(128),
            "scales": np.float32([1, 1, 2, 2]),
            "w2": randn(64, 128, 3, 3) / 30,
            "w3": randn(64, 100) / 8,
        }
        self.model = make_model(nodes, {"x": ["batch", 12, "height", 14]}, constants=constants)

    def open(self):
        self.precision = self.random.choice(["fp32", "tf32", "fp16"])
        dims = self.random.choice([None, {"batch": {"opt": 4}, "height": {"opt": 14}}])
        return mini_infer.InferenceSession(
            self.model.SerializeToString(),
            device="cuda",
            precision=self.precision,
            dims=dims,
            cpu_fallback="error",
        )

    def cases(self, count):
        sizes = [(self.random.randint(1, 6), self.random.randint(3, 20)) for _ in range(count)]
        feeds = [{"x": randn(batch, 12, height, 14)} for batch, height in [(4, 14), *sizes]]
        return list(zip(feeds, expected_outputs(self.model, feeds, "ort"), strict=True))

    def run(self, session, case):
        feed, expected = case
        for _ in range(RUNS_TO_REPLAY):
            assert_close(session.run(None, feed)[0], expected["y"], self.precision)

    def life_of_a_session(self):
        """Yields the name of each stage when it is over."""
        session = self.open()
        yield "planning"
        for case in self.cases(2):
            self.run(session, case)
            yield "running"
        session.release_memory()
        yield "releasing memory"
        self.run(session, self.cases(0)[0])
        del session
        gc.collect()
        yield "closing"


def beside(make_habits, seed, rounds):
    """Sessions are opened, meet new shapes in two threads, and are closed."""
    workload = Workload(seed)
    is_ready, is_over = threading.Event(), threading.Event()

    def keep_busy():
        try:
            habits = make_habits()
        finally:
            is_ready.set()
        chooser = random.Random(seed)
        turns = 0
        while not is_over.wait(chooser.uniform(0, 2e-4)):
            chooser.choice(habits)()
            turns += 1
        return turns

    with ThreadPoolExecutor(3) as pool:
        neighbour = pool.submit(keep_busy)
        is_ready.wait()
        try:
            for _ in range(rounds):
                cases = workload.cases(12)
                list(pool.map(workload.run, [workload.open()] * len(cases), cases))
        finally:
            is_over.set()
        assert neighbour.result() > rounds


def habits(seed, rounds, *names):
    def make_habits():
        neighbour = Neighbour()
        return [getattr(neighbour, name) for name in names]

    beside(make_habits, seed, rounds)


def pytorch(seed, rounds):
    import torch

    def make_habits():
        x = torch.ones(256, 256, device="cuda")

        def compute():
            with torch.cuda.stream(torch.cuda.Stream()):
                assert (x @ x)[0, 0].item() == 256

        def capture():
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = x + x
            graph.replay()
            assert y[0, 0].item() == 2

        torch.cuda.synchronize()
        return [torch.cuda.synchronize] * 9 + [torch.cuda.empty_cache, compute, capture]

    beside(make_habits, seed, rounds)


def within_a_capture(seed, rounds):
    neighbour = Neighbour()
    workload = Workload(seed)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(rounds):
            stages = workload.life_of_a_session()
            with neighbour.capturing() as is_intact:
                while stage := pool.submit(next, stages, None).result():
                    assert is_intact(), f"{stage} spoiled the neighbour's capture"


def thread_state(seed, rounds):
    """A thread keeps its context, which stands for its device, even if that is none."""

    def state():
        mode = ctypes.c_int(GLOBAL_MODE)
        call("cuThreadExchangeStreamCaptureMode", byref(mode))
        return make("cuCtxGetCurrent").value, mode.value

    def check(has_context):
        if has_context:
            make("cuCtxCreate_v2", 0, 0)
        before = state()
        for stage in workload.life_of_a_session():
            assert state() == before, f"{stage} changed the thread"

    call("cuInit", 0)
    workload = Workload(seed)
    for turn in range(rounds):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(check, has_context=turn % 2 == 1).result()


if __name__ == "__main__":
    scenario, seed, rounds, *more = sys.argv[1:]
    globals()[scenario](int(seed), int(rounds), *more)
