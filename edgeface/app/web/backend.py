"""What the page needs of the running application."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from edgeface.app.camera import Camera
from edgeface.storage import Store
from edgeface.watch.reloading import GalleryFile

if TYPE_CHECKING:
    from edgeface.app.household import Household


class Backend(Protocol):
    store: Store
    gallery: GalleryFile | None

    @property
    def cameras(self) -> Mapping[str, Camera]: ...

    @property
    def household(self) -> "Household | None":
        """None without storage."""

    def health(self) -> dict[str, Any]: ...
