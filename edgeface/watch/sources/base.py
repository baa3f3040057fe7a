"""What every source offers."""

from abc import ABC, abstractmethod
from collections.abc import Generator

from edgeface.errors import EdgefaceError
from edgeface.images.frame import Frame

Frames = Generator[Frame, None, None]


class SourceError(EdgefaceError):
    """A live source gives no picture at present. The message holds no password."""


class Source(ABC):
    label: str  # for logs and events, so without any password
    live: bool  # whether frames come in real time and never end
    exclusive = False  # whether it is a device that only one reader can hold

    @property
    def skipped(self) -> int:
        """Files or packets that could not be read."""
        return 0

    @abstractmethod
    def frames(self) -> Frames:
        """Open the source, yield its frames, and release it when the generator ends or is closed.

        A live source's clock may start anywhere, and anew each time.
        """
