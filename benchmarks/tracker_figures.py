"""The cost, steadiness and lag of `edgeface.Tracker`, beside `Detector.detect` on every frame.

    python benchmarks/tracker_figures.py tests/data/videos

Every film is 640x480 with sensor noise. Cost is CPU time, the lesser of two runs. Jitter is the standard
deviation on a still head. Lag is the delay that best explains the error: of the box on a picture that
swings by a known amount, and of the yaw on a turning head against the detector's, smoothed both ways in time.
"""

import argparse
import itertools
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image
from watch_cost import comparer, cpu_seconds
from watch_film import noisy, resampled

from edgeface import Detector, Face, Tracker
from edgeface.common.tables import markdown
from edgeface.images.pixels import Pixels

SIZE, FPS = (640, 480), 30
SWING, SWING_SECONDS = 120, 3.0  # pixels each way, and the period
SHIFTS = SWING * np.sin(2 * np.pi * np.arange(round(SWING_SECONDS * FPS)) / FPS / SWING_SECONDS)
Faces = list[Face | None]


class Clips:
    def __init__(self, videos: Path) -> None:
        signer, turn, empty = (
            resampled(videos, name, SIZE, Fraction(rate))
            for name, rate in (("signer", FPS), ("head-turn", 12), ("no-faces", 1))
        )
        self.signing, self.turning = signer + signer[::-1], turn + turn[::-1]
        self.still, self.nobody = (
            list(itertools.islice(noisy(picture), 10 * FPS)) for picture in (turn[-4], empty[0])
        )
        self.swinging = [
            np.asarray(
                Image.fromarray(frame).transform(
                    SIZE, Image.Transform.AFFINE, (1, 0, -shift, 0, 1, 0), Image.Resampling.BILINEAR
                )
            )
            for frame, shift in zip(self.still, SHIFTS, strict=False)
        ]

    def films(self) -> dict[str, tuple[list[Pixels], int]]:
        """Each one's frames, and how many come in a second."""
        return {
            "empty and still, 30 fps": (self.nobody * 2, FPS),
            "empty and still, 10 fps": (self.nobody, 10),
            "a still head, 30 fps": (self.still, FPS),
            "a swinging picture, 30 fps": (self.swinging * 3, FPS),
            "someone signing, 30 fps": (self.signing * 2, FPS),
            "a turning head, 12 fps": (self.turning * 2, 12),
        }


def tracked(detector: Detector, frames: Sequence[Pixels], fps: float, layout: str = "RGB") -> Faces:
    tracker = Tracker(detector, comparer=comparer())
    found = (tracker.update(frame, index / fps, layout=layout)[0] for index, frame in enumerate(frames))
    return [next(iter(faces), None) for faces in found]


def detected(detector: Detector, frames: Sequence[Pixels]) -> Faces:
    return [next(iter(detector.detect(frame)), None) for frame in frames]


def as_i420(frames: Sequence[Pixels]) -> list[Any]:
    planes = {id(f): av.VideoFrame.from_ndarray(f, "rgb24").to_ndarray(format="yuv420p") for f in frames}
    return [planes[id(frame)] for frame in frames]


def cost(detector: Detector, frames: Sequence[Pixels], fps: float) -> list[str]:
    """As a share of `detect` on the RGB frames: with RGB and with I420, and the frames that have a face."""
    i420, some = as_i420(frames), frames[::10]
    jobs: list[Callable[[], object]] = [
        lambda: detected(detector, some),
        lambda: tracked(detector, frames, fps),
        lambda: tracked(detector, i420, fps, "I420"),
    ]
    every, *ours = np.min([[cpu_seconds(job) for job in jobs] for _ in range(2)], axis=0)
    shares = [f"{each / len(frames) / (every / len(some)):.3f}" for each in ours]
    return [*shares, f"{sum(map(bool, tracked(detector, frames, fps)))} of {len(frames)}"]


def values(faces: Faces) -> np.ndarray:
    """The centre's x, the height and the yaw, or NaN."""
    return np.array([(f.box[0] + f.box[2] / 2, f.box[3], f.yaw) if f else (np.nan,) * 3 for f in faces])


def lag(seen: np.ndarray, truth: np.ndarray, fps: float) -> str:
    """In milliseconds, and the error that is left."""
    speed = np.gradient(np.convolve(truth, np.ones(3) / 3, "same")) * fps
    usable = np.isfinite(seen + truth + speed)
    usable[:3] = usable[-3:] = False
    error, speed = (seen - truth)[usable], speed[usable]
    return f"{-1000 * np.polyfit(speed, error, 1)[0]:.0f} ms; {error.std():.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", type=Path)
    clips, detector = Clips(parser.parse_args().videos), Detector()
    rows = [[name, *cost(detector, *film)] for name, film in clips.films().items()]
    print(markdown([["film", "RGB", "I420", "frames with a face"], *rows]))

    rows = []
    yaws = np.convolve(values(detected(detector, clips.turning))[:, 2], (0.25, 0.5, 0.25), "same")
    runs: dict[str, Callable[[Sequence[Pixels], float], Faces]] = {
        "detect": lambda frames, _: detected(detector, frames),
        "Tracker": lambda frames, fps: tracked(detector, frames, fps),
    }
    for name, run in runs.items():
        jitter = np.nanstd(values(run(clips.still[: 3 * FPS], FPS))[FPS // 2 :], axis=0)
        box = lag(values(run(clips.swinging, FPS))[:, 0], SHIFTS, FPS)
        rows.append(
            [
                name,
                *(f"{each:.2f}" for each in jitter),
                box,
                lag(values(run(clips.turning, 12))[:, 2], yaws, 12),
            ]
        )
    heads = ["", "jitter of x, px", "of height, px", "of yaw, degrees", "lag of x; error", "of yaw; error"]
    print(markdown([heads, *rows]))


if __name__ == "__main__":
    main()
