import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from edgeface import Detector
from edgeface.cli import main
from edgeface.detection.storage import load_model
from edgeface.detector import SHIPPED_MODEL
from edgeface.errors import DataError
from edgeface.images.video import read_frames
from edgeface.training import adapt as adapting
from edgeface.training.datasets.unlabelled import shifted
from edgeface.training.export import compile_model
from edgeface.training.recipe import Recipe


@pytest.fixture(autouse=True)
def few_scans(monkeypatch):
    monkeypatch.setattr(adapting, "SCANS", 100)


@pytest.fixture(scope="module")
def room(videos):
    return [frame.convert("L").reduce(2) for _, frame in read_frames(videos / "no-faces.mp4", 4)]


@pytest.fixture(scope="module")
def portrait(grey):
    x, y, width, height = min(face.box for face in Detector().detect(grey))
    return Image.fromarray(grey).crop((x - 10, y - 10, x + width + 10, y + height + 10))


def with_portrait(frame, portrait, place):
    frame = frame.copy()
    frame.paste(portrait, place)
    return frame


@pytest.mark.parametrize("step", [0, 25], ids=["poster", "visitor"])
def test_a_real_face_in_unlabelled_footage_is_not_unlearned(room, portrait, tmp_path, step):
    frames = [with_portrait(frame, portrait, (20 + step * index, 30)) for index, frame in enumerate(room[:6])]
    for index, frame in enumerate(frames):
        frame.save(tmp_path / f"{index}.jpg")
    output = tmp_path / "site.npz"
    result = CliRunner(env={"LOKY_MAX_CPU_COUNT": "1"}).invoke(
        main, ["train", str(tmp_path), "--from", "shipped", "-o", str(output)]
    )
    assert "6 faces without a label are not learned" in result.output
    adapted = Detector(compile_model(load_model(output)))
    assert [len(adapted.detect(frame)) for frame in frames] == [1] * 6


@pytest.fixture(scope="module")
def sitter(room, portrait, detector):
    """Frames of someone who sits still, so noisy that the model barely reports the face."""
    noise = np.random.default_rng(0).normal(size=(8, portrait.height, portrait.width))
    for level in np.arange(5, 150, 1.5):
        for pattern in noise:
            noisy = Image.fromarray((np.asarray(portrait) + level * pattern).clip(0, 255).astype(np.uint8))
            faces = detector.detect(frame := with_portrait(room[0], noisy, (40, 30)))
            if len(faces) == 1 and faces[0].score < shifted(detector.threshold, 0.7):
                return frame
    pytest.fail("no noise makes the face faint")


def save_still(frame, folder):
    folder.mkdir(exist_ok=True)
    for index in range(4):
        frame.save(folder / f"{index}.png")


@pytest.mark.parametrize("labels", ["", "file,x,y,width,height"], ids=["footage", "no rows"])
def test_someone_who_sits_still_and_is_barely_reported_stays_a_face(
    shipped, sitter, tmp_path, labels, capsys
):
    save_still(sitter, tmp_path)
    if labels:
        (tmp_path / "faces.csv").write_text(labels)
    adapted = Detector(compile_model(adapting.adapt(shipped, tmp_path, Recipe())))
    assert len(adapted.detect(sitter)) == 1
    assert "2.png" in capsys.readouterr().err


@pytest.mark.parametrize(("folder", "nobody"), [(".", True), ("backgrounds", False)])
def test_what_the_user_calls_no_face_is_unlearned(shipped, sitter, tmp_path, folder, nobody):
    save_still(sitter, tmp_path / folder)
    assert not Detector(compile_model(adapting.adapt(shipped, tmp_path, Recipe(), nobody))).detect(sitter)


def test_pictures_too_thin_or_small_for_a_face_do_no_harm(shipped, room, tmp_path, capsys):
    for size in [(1, 60_000), (60_000, 2)]:
        Image.new("L", size, 128).save(tmp_path / f"{size[0]}.png")
    with pytest.raises(DataError, match="no picture to learn from"):
        adapting.adapt(shipped, tmp_path, Recipe())
    assert "Skipped 1.png: 1x60000 pixels" in capsys.readouterr().err
    for size in [(1, 1), (2, 1), (1, 100)]:
        Image.new("L", size, 128).save(tmp_path / f"small-{size[0]}-{size[1]}.png")
    assert compile_model(adapting.adapt(shipped, tmp_path, Recipe()))


def test_labelled_faces_that_were_missed_are_found(shipped, grey, tmp_path):
    """Upside down, as no training picture is."""
    turned, rows = Image.fromarray(grey).rotate(180), ["file,x,y,width,height"]
    turned.save(tmp_path / "turned.png")
    for x, y, width, height in (face.box for face in Detector().detect(grey)):
        rows.append(f"turned.png,{turned.width - x - width},{turned.height - y - height},{width},{height}")
    (tmp_path / "faces.csv").write_text("\n".join(rows))
    adapted = Detector(compile_model(adapting.adapt(shipped, tmp_path, Recipe())))
    assert len(adapted.detect(turned)) > len(Detector().detect(turned))
    assert len(adapted.detect(grey)) == 3


def test_a_video_of_the_empty_site(shipped, videos):
    video = videos / "no-faces.mp4"
    adapted = Detector(compile_model(adapting.adapt(shipped, video, Recipe())), threshold=0.01)
    frames = [frame for _, frame in read_frames(video, 0.5)]
    alarms = [sum(len(d.detect(frame)) for frame in frames) for d in (Detector(threshold=0.01), adapted)]
    assert alarms[1] < alarms[0] / 2


def test_an_empty_folder_is_explained(shipped, tmp_path):
    with pytest.raises(DataError, match="no labels, pictures or videos"):
        adapting.adapt(shipped, tmp_path, Recipe())


@pytest.mark.parametrize("older", [False, True])
def test_an_adapted_model_names_its_parent_and_counts_what_was_labelled(
    rgb, reference, format_2, tmp_path, older
):
    parent, site = format_2 / "detector.onnx" if older else SHIPPED_MODEL, tmp_path / "site"
    site.mkdir()
    Image.fromarray(rgb).save(site / "a.png")
    rows = [",".join(map(str, ["a.png", *face.box])) for face in reference]
    (site / "faces.csv").write_text("\n".join(["file,x,y,width,height", *rows]))
    run, trained, exported = (
        CliRunner(env={"LOKY_MAX_CPU_COUNT": "1"}).invoke,
        tmp_path / "a.npz",
        tmp_path / "a.onnx",
    )
    said = run(main, ["train", str(site), "--from", str(parent), "-o", str(trained)]).output
    assert (
        "Missed faces, of the 3 labelled: 0 before, 0 after." in said
        or "already gets this site right" in said
    )
    assert run(main, ["export", str(trained), "-o", str(exported), "--name", "a\nb"]).exit_code == 2
    assert run(main, ["export", str(trained), "-o", str(exported), "--name", "Zoë's porch"]).exit_code == 0
    adapted = Detector(exported)
    assert adapted.metadata["edgeface.parent"] == Detector(parent).digest != adapted.digest
    assert adapted.metadata["edgeface.name"] == "Zoë's porch"
    assert [face.landmarks is None for face in adapted.detect(rgb)] == [older] * 3
