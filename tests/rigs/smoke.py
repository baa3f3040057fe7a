"""Run `detect`, `enroll` and `watch` with clips, on whichever libraries this Python has.

It needs nothing but the installed edgeface, so it also runs where pytest is not installed.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import av
from PIL import Image

import edgeface.watch.outputs.mqtt  # noqa: F401 (fails beside an old paho-mqtt)

VIDEO = Path(__file__).parents[1] / "data" / "videos" / "signer.mkv"
LIBRARIES = ("numpy", "pillow", "onnxruntime", "av")


def run(folder, *arguments):
    command = [sys.executable, "-m", "edgeface", *map(str, arguments)]
    child = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert child.returncode == 0, f"edgeface {arguments[0]}:\n{child.stdout}{child.stderr}"
    return [json.loads(line) for line in child.stdout.splitlines() if line.startswith("{")]


def main(folder):
    Image.new("L", (640, 480)).save(folder / "empty.png")
    assert run(folder, "detect", "empty.png", "--json")[0]["faces"] == []
    assert len(run(folder, "detect", "--sample", "--json")[0]["faces"]) == 3

    (folder / "people" / "Ada").mkdir(parents=True)
    shutil.copy(VIDEO, folder / "people" / "Ada")
    run(folder, "enroll", "people", "-o", "people.onnx")

    (folder / "door.toml").write_text("[storage]\nfolder = 'kept'\nclips = true\n[page]\nport = 0")
    events = run(folder, "watch", VIDEO, "--config", "door.toml", "--gallery", "people.onnx", "--json")
    (leave,) = (event for event in events if event["event"] == "leave")
    assert leave["name"] == "Ada", leave
    (visit,) = run(folder, "visits", "kept", "--json")
    with av.open(visit["clip"]) as clip:
        frames = list(clip.decode(video=0))
    assert frames[-1].time >= leave["duration"] - 0.3, (frames[-1].time, leave)
    assert b"moof" not in Path(visit["clip"]).read_bytes(), "the clip was not indexed"
    frames[len(frames) // 2].to_image().save(folder / "middle.png")
    (face,) = run(folder, "detect", "middle.png", "--gallery", "people.onnx", "--json")[0]["faces"]
    assert face["name"] == "Ada", face
    print(json.dumps({"python": sys.version.split()[0], **{name: version(name) for name in LIBRARIES}}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
