"""Images as vectors, by DINOv2 (Oquab et al. 2023). It needs `pip install torch transformers pillow`."""

import numpy as np
import torch
from PIL import Image, ImageOps
from tqdm import tqdm
from transformers import AutoImageProcessor, AutoModel

MODEL = "facebook/dinov2-small"
BATCH = 16


def read(path):
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def embed(paths):
    """One unit-length float32 row of 384 values for each image file."""
    processor, model, rows = AutoImageProcessor.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL), []
    for start in tqdm(range(0, len(paths), BATCH), desc="Embedding", unit="batch", disable=None):
        pixels = processor(images=[read(path) for path in paths[start : start + BATCH]], return_tensors="pt")
        with torch.inference_mode():
            rows.append(torch.nn.functional.normalize(model(**pixels).pooler_output).numpy())
    return np.concatenate(rows)
