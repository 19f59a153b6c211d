"""Runs a peer in the peers' environment, and prints the seconds taken. `compare.py` calls this.

python peers.py findcrack WORK_DIRECTORY PHOTO...
python peers.py crackpot OUTPUT_DIRECTORY PHOTO...
"""

import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from timing import time_call

# Both libraries send usage data by default.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "YOLO_OFFLINE": "1"}

TILE_PX = 512
TILE_OVERLAP = 0.2


def time_findcrack(directory: Path, paths: list[Path]) -> float:
    """Times only its network, on the number of tiles that the photos need. Weights are random."""
    import onnxruntime

    graph_path = directory / "yolo26n-seg.onnx"
    if not graph_path.exists():
        export_yolo(graph_path)
    session = onnxruntime.InferenceSession(graph_path)
    inputs = {"tile": np.random.default_rng(0).random((1, 3, TILE_PX, TILE_PX), np.float32)}
    sizes = np.array([Image.open(path).size for path in paths])
    stride = int(TILE_PX * (1 - TILE_OVERLAP))
    tiles_per_axis = np.ceil(np.maximum(sizes - TILE_PX, 0) / stride) + 1
    tile_count = int(tiles_per_axis.prod(axis=1).sum())
    timing = time_call(lambda: session.run(None, inputs), repeats=tile_count, warmups=1)
    return sum(timing.wall_samples_s)


def export_yolo(path: Path) -> None:
    import torch
    from ultralytics.nn.tasks import SegmentationModel

    model = SegmentationModel("yolo26n-seg.yaml", nc=1, verbose=False).eval().fuse(verbose=False)
    model.model[-1].export = True
    model.model[-1].format = "onnx"
    example = torch.zeros(1, 3, TILE_PX, TILE_PX)
    torch.onnx.export(model, example, path, input_names=["tile"], dynamo=False, opset_version=18)


def time_crackpot(directory: Path, paths: list[Path]) -> float:
    """Times its detector, which resizes each photo to 256×256, and saves the masks."""
    from crackpot.backend.edgedetection import EdgeDetection

    detector = EdgeDetection()
    detector.detect_edges(str(paths[0]))

    def save_masks() -> None:
        for path in paths:
            mask = detector.detect_edges(str(path)) > 0.5
            Image.fromarray(mask).save(directory / f"{path.stem}.png")

    return time_call(save_masks).wall_s


if __name__ == "__main__":
    peer_name, directory_name, *photo_names = sys.argv[1:]
    time_peer = {"findcrack": time_findcrack, "crackpot": time_crackpot}[peer_name]
    print(time_peer(Path(directory_name), list(map(Path, photo_names))))
