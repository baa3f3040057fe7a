"""The picamera2 recipe of docs/tracker.md, on the virtual camera."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "tracker.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("layout", ["YUV420", "XBGR8888"])
def test_three_people_enter(layout):
    printed = []

    def note(kind, track, boxes):
        printed.append((kind, track))
        if len(printed) == 3:
            raise EOFError

    recipe = re.search(r"### The Pi camera.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
    with pytest.raises(EOFError):
        exec(recipe.replace("YUV420", layout), {"print": note})
    assert printed == [("enter", 1), ("enter", 2), ("enter", 3)]
