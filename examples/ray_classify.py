"""Classifies a folder of images on a Ray cluster, and writes lines of JSON.

    python examples/ray_classify.py deploy/config.yaml /shared/photos /shared/results --replicas 8

The config's folder travels to every machine, so it must hold the model, the labels and any packs.
"""

import argparse
from pathlib import Path

import ray

import mini_infer.ray


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("images", help="a folder or a URL that every machine can read")
    parser.add_argument("results", help="and one that every machine can write")
    parser.add_argument("--replicas", type=int, default=2)
    args = parser.parse_args()

    ray.init(runtime_env={"working_dir": str(args.config.parent)})
    files = ray.data.read_binary_files(args.images, include_paths=True)
    mini_infer.ray.classify(files, args.config.name, replicas=args.replicas).write_json(
        args.results
    )


if __name__ == "__main__":
    main()
