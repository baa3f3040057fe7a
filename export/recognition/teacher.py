"""Label faces with a larger network's embeddings. Only its outputs are used, never its weights."""

from pathlib import Path

import numpy as np
import onnxruntime
from tqdm import trange

from edgeface.common.arrays import Floats
from edgeface.recognition.learned.alignment import ARCFACE_SIDE, ARCFACE_TEMPLATE, lattice, placement
from export.recognition.faces import Faces, sample

_PLACES = lattice(ARCFACE_SIDE, ARCFACE_SIDE)


def teacher_embeddings(faces: Faces, teacher: Path) -> Floats:
    """The teacher takes ArcFace's picture from -1 to 1. It is shown grey, like the student."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(teacher, options)
    name, (a, b) = session.get_inputs()[0].name, placement(faces.landmarks, ARCFACE_TEMPLATE)
    embeddings = []
    for index in trange(len(faces), desc="teacher", mininterval=30, leave=False):
        grey = sample(faces.crops[index, None], a[index] * _PLACES[None] + b[index], mode="bicubic")
        picture = np.repeat(grey.clip(0, 255)[:, None] / np.float32(127.5) - 1, 3, axis=1)
        embeddings.append(session.run(None, {name: picture})[0].ravel())
    return np.array(embeddings, np.float32)
