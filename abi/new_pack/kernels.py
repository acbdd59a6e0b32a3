"""The pack's Triton kernels. The build compiles them, and nothing here runs after that."""

import triton
import triton.language as tl
from triton.language.extra import libdevice


# Each configuration becomes a tactic, which the engine times while it plans.
@triton.autotune(
    configs=[
        triton.Config({"BLOCK": 256}, num_warps=4),
        triton.Config({"BLOCK": 1024}, num_warps=4),
        triton.Config({"BLOCK": 4096}, num_warps=8),
    ],
    key=["size"],
)
@triton.jit
def soft_clip(
    x: tl.tensor, y: tl.tensor, size: tl.tensor, limit: tl.tensor, BLOCK: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, mask=at < size).to(tl.float32)
    tl.store(y + at, limit * libdevice.tanh(values / limit), mask=at < size)


# The types of the arguments that are no constants. With ":16" there is also faster code, for when
# all those so marked are multiples of 16.
SIGNATURES = {
    soft_clip: [
        "*fp32:16, *fp32:16, i64:16, fp32",
        "*fp16:16, *fp16:16, i64:16, fp32",
    ]
}
