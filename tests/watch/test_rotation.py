import numpy as np
import pytest


@pytest.mark.parametrize(
    ("quarter_turns", "settings", "hint"),
    [
        (0, {}, None),
        (1, {}, "faces appear sideways: set source.rotate = 90"),
        (2, {}, "faces appear upside down: set source.rotate = 180"),
        (3, {"source.hflip": True}, "faces appear sideways: set source.rotate = 270"),
        (0, {"source.rotate": 90}, "faces appear sideways: set source.rotate = 0"),
        (1, {"source.rotate": 90}, None),
    ],
)
def test_a_turned_camera_gets_the_setting_that_mends_it(
    make_service, film, clip, caplog, quarter_turns, settings, hint
):
    frames = [np.rot90(frame, quarter_turns) for frame in clip("no-faces", 1) + clip("walk-up")]
    service = make_service({"source.input": str(film(frames)), **settings})
    service.run()
    assert service.status.health()["hint"] == hint
    assert caplog.text.count("source.rotate") == bool(hint)


def test_a_view_without_faces_gets_no_hint(make_service, videos):
    service = make_service({"source.input": str(videos / "no-faces.mp4")})
    service.run()
    assert service.status.frames
    assert service.status.hint is None
