"""Draws docs/performance.svg from the first two tables of speed-ups in docs/performance.md."""

import re
from pathlib import Path

from matplotlib import pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
PANELS = {
    "## H100": "H100, fp16: against compiled PyTorch",
    "## CPU": "CPU, fp32: against ONNX Runtime or OpenVINO, the faster",
}


def read_speedups(page: str, heading: str) -> dict[str, float]:
    """From the first table under the heading."""
    table = re.findall(r"(?:^\|.*\n)+", page.partition(heading)[2], re.MULTILINE)[0]
    header, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()
    )
    return {row[0]: float(row[header.index("Speed-up")]) for row in rows}


def main() -> None:
    page = (DOCS / "performance.md").read_text()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mini-infer", "font.size": 8})
    figure, panels = plt.subplots(1, 2, figsize=(11, 3.2), sharex=True, layout="constrained")

    for axes, (heading, title) in zip(panels, PANELS.items(), strict=True):
        speedups = read_speedups(page, heading)
        bars = axes.barh(list(speedups), list(speedups.values()), color="#2f6db5")
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=title, xlabel="times the peer's speed")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
