"""Creates photos for a survey, and reads its output directory independently of crack_tf."""

import json
from pathlib import Path

import numpy as np
from drawing import create_cracked_image, save_image
from PIL import Image


def save_photos(directory, crack_rows):
    """Saves a lossless photo for each name, with a horizontal crack at the given row."""
    for name, row in crack_rows.items():
        save_image(Path(directory, name), create_cracked_image(row=row)[0], format="PNG")


def read_records(output_directory="out"):
    """Returns the lines of `results.jsonl` by photo name."""
    lines = Path(output_directory, "results.jsonl").read_bytes().splitlines()
    records = {record["name"]: record for record in map(json.loads, lines)}
    assert len(records) == len(lines)
    return records


def read_field(name, output_directory="out"):
    """Returns one field of each record, by photo name."""
    return {photo: record[name] for photo, record in read_records(output_directory).items()}


def read_mask(record, output_directory="out"):
    return np.asarray(Image.open(Path(output_directory, record["mask"]))) > 0


def read_crack_rows(output_directory="out"):
    """Returns the first crack row of each saved mask, by photo name."""
    return {
        name: int(read_mask(record, output_directory)[:, 0].argmax())
        for name, record in read_records(output_directory).items()
    }
