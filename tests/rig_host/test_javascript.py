"""The manual's JavaScript, in onnxruntime-web. $EDGEFACE_NODE_MODULES is a folder that holds that package."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgeface import Detector
from edgeface.detector import SHIPPED_MODEL

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"
CALLER = """
import { readFileSync } from "node:fs";
import { detect } from "./snippet.mjs";

const found = [];
for (const [name, width, height] of JSON.parse(process.argv[2])) {
  found.push(await detect({ data: new Uint8ClampedArray(readFileSync(name)), width, height }, 0.8));
}
console.log(JSON.stringify(found));
"""


def test_the_snippet_finds_the_faces_that_the_detector_finds(tmp_path, rgb):
    (tmp_path / "node_modules").symlink_to(os.environ["EDGEFACE_NODE_MODULES"])
    (tmp_path / "snippet.mjs").write_text(re.search(r"```js\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    (tmp_path / "caller.mjs").write_text(CALLER)
    shutil.copy(SHIPPED_MODEL, tmp_path)
    grain = np.random.default_rng(0).normal(20, 6, (*rgb.shape[:2], 1))
    pictures = {"day": rgb, "night": (rgb / 4 + grain).clip(0, 255).astype(np.uint8), "empty": 0 * rgb}
    for name, pixels in pictures.items():
        (tmp_path / name).write_bytes(Image.fromarray(pixels).convert("RGBA").tobytes())
    listed = json.dumps([[name, *rgb.shape[1::-1]] for name in pictures])
    found = json.loads(subprocess.check_output(["node", "caller.mjs", listed], cwd=tmp_path))
    assert list(map(len, found)) == [3, 3, 0]
    for faces, pixels in zip(found, pictures.values(), strict=True):
        for face, wanted in zip(faces, Detector(threshold=0.8).detect(pixels), strict=True):
            assert [*face["box"], face["yaw"]] == pytest.approx([*wanted.box, wanted.yaw], abs=0.3)
            assert face["score"] == pytest.approx(wanted.score, abs=0.01)
