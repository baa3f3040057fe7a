"""Where frames come from. Each source imports its library only when it is chosen."""

import re
from pathlib import Path

from edgeface.common.extras import needs
from edgeface.errors import ImageError
from edgeface.watch.addresses import is_url, redact
from edgeface.watch.config import SourceConfig
from edgeface.watch.sources.base import Source, SourceError

__all__ = ["Source", "SourceError", "open_source"]


def open_source(config: SourceConfig) -> Source:
    """The source that `config.input` names. Nothing is connected until its frames are read."""
    name = config.input
    if camera := re.fullmatch(r"picamera2?(?::(\d+))?", name):
        from edgeface.watch.sources.picamera import PiCamera

        return PiCamera(int(camera[1] or 0), config)
    path = Path(name).expanduser()
    if path.is_dir():
        from edgeface.watch.sources.folder import Folder

        return Folder(path, config.folder_fps, config.aspect_ratio)
    with needs("camera"):
        from edgeface.watch.sources import video
    if is_url(name):
        return video.NetworkStream(config)
    if name.startswith(("/dev/video", "/dev/v4l/")) or path.is_char_device():
        return video.UsbCamera(name, config)
    if path.exists():
        return video.VideoFile(path, config)
    if name.isdecimal():
        return video.UsbCamera(f"/dev/video{name}", config)
    raise ImageError(
        f"{redact(name)}: no such file; a source is picamera, /dev/video0, a URL, a video or a folder"
    )
