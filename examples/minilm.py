"""Text as vectors, by all-MiniLM-L6-v2 (Reimers and Gurevych; Wang et al.). The first call downloads it.

pip install huggingface-hub onnxruntime "tokenizers>=1.0"
"""

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime import InferenceSession
from sklearn.preprocessing import normalize
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 64
BATCH = 32


def embed(texts):
    """A unit row of 384 values for each text: the mean of its tokens' vectors."""
    texts = list(texts)
    tokenizer = Tokenizer.from_pretrained(MODEL).compile()
    model = InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    vectors = np.empty((len(texts), 384), np.float32)
    by_length = np.argsort([len(text) for text in texts], kind="stable")  # Little padding in each batch.
    for rows in np.array_split(by_length, -(-len(texts) // BATCH)):
        batch = [texts[row] for row in rows]
        encoded = tokenizer.encode_batch(batch, padding=Padding(), truncation=Truncation(MOST_TOKENS))
        ids, mask = np.array([(each.ids, each.attention_mask) for each in encoded], np.int64).swapaxes(0, 1)
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        vectors[rows] = np.einsum("ijk,ij->ik", tokens, mask)
    return normalize(vectors)
