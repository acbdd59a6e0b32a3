"""What a step in Python costs on the GPU, beyond its function. See docs/python-packs.md."""

import argparse
import importlib
import timeit
from typing import Any

from pack_costs import chain

import mini_infer

STEPS = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["torch", "cupy"])
    library = importlib.import_module(parser.parse_args().library)
    does_copy = True

    @mini_infer.operator("custom", "Same", device="cuda", arrays=library.from_dlpack)
    def same(x: Any, *, out: Any) -> None:
        if does_copy:
            out[...] = x

    workload = chain(STEPS, "Same", domain="custom")
    session = mini_infer.InferenceSession(workload.model.SerializeToString(), device="cuda")
    workload.require_right(session.run(None, workload.inputs)[0], "Mini-Infer")

    does_copy = False
    runs = sorted(timeit.repeat(lambda: session.run(None, workload.inputs), number=1, repeat=15))
    print(f"{library.__name__}: {runs[len(runs) // 2] / STEPS * 1e6:.1f} us a step")


if __name__ == "__main__":
    main()
