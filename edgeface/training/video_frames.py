"""Frames of a video saved as pictures, since labels and box editors refer to picture files."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edgeface.common.text import printable
from edgeface.errors import ImageError
from edgeface.images.video import read_frames

THUMBNAIL = (64, 48)
LEAST_CHANGE = 8  # grey levels, in any pixel of the thumbnail

_log = logging.getLogger(__name__)


def frames_folder(video: Path) -> Path:
    return video.with_name(f"{video.name}-frames")


def save_frames(video: Path, every: float, on_error: Callable[[ImageError], None]) -> None:
    """One frame in each `every` seconds, unless nothing has changed. The folder appears whole or not at all.

    A folder that exists is left alone: labels refer to its pictures, and the user may have deleted some.
    """
    folder = frames_folder(video)
    if folder.exists():
        _log.warning("%s exists, so the video's frames are not saved again", printable(folder))
        return
    draft, last = video.with_name(f".edgeface-{os.urandom(6).hex()}.part"), None
    draft.mkdir()
    try:
        try:
            frames = tqdm(read_frames(video, every), printable(video.name), leave=False, disable=None)
            for seconds, picture in frames:
                thumbnail = np.asarray(picture.convert("L").resize(THUMBNAIL), int)
                if last is None or np.abs(thumbnail - last).max() >= LEAST_CHANGE:
                    last = thumbnail
                    picture.save(draft / f"{seconds:09.3f}s.jpg", quality=95)
        except ImageError as error:
            on_error(error)
        if last is not None:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
