import hashlib
import json
import subprocess
import sys

import pytest
from PIL import Image

from edgeface import Detector
from edgeface.detector import SHIPPED_MODEL
from edgeface.device import doctor
from edgeface.device.doctor_checks import check_camera, check_config, check_model, check_runtime, check_system
from edgeface.errors import ModelError
from edgeface.watch import addresses


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Puts a broken library in front of the installed one, for child processes."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda name, source: (tmp_path / f"{name}.py").write_text(source)


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "edgeface.toml").write_text(text)
        return tmp_path / "edgeface.toml"

    return write


def run_doctor(*arguments):
    """The exit status, and each check's last finding."""
    command = [sys.executable, "-m", "edgeface", "doctor", "--json", *arguments]
    child = subprocess.run(command, capture_output=True, text=True)
    assert child.stderr == ""
    return child.returncode, {row["check"]: row for row in map(json.loads, child.stdout.splitlines())}


def test_a_sound_installation_passes(config, videos):
    status, findings = run_doctor("--config", config(f"source.input = '{videos / 'signer.mkv'}'"))
    assert status == 0
    assert {findings[check]["status"] for check in ("runtime", "config", "model", "camera")} == {"ok"}
    assert "signer.mkv" in findings["camera"]["message"]


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("onnxruntime", "import os; os.kill(os.getpid(), 9)", "crashed: Killed"),
        ("numpy", "raise ImportError('libopenblas.so.0 is missing')", "libopenblas.so.0 is missing"),
    ],
)
def test_a_broken_library_is_one_problem(library, name, source, cause):
    library(name, source)
    status, findings = run_doctor()
    assert status == 1
    assert cause in findings["runtime"]["message"]
    assert findings["runtime"]["fix"]
    assert "model" not in findings


def test_picamera2_beside_the_wrong_numpy(library):
    library("picamera2", "raise ValueError('numpy.dtype size changed, may indicate binary incompatibility')")
    status, findings = run_doctor()
    assert status == 1
    assert findings["camera"]["fix"].endswith("pip uninstall numpy")


def test_a_driver_that_hangs_is_given_up(library, monkeypatch):
    library("picamera2", "import time; time.sleep(60)")
    monkeypatch.setattr(doctor, "CHECKS", {"camera": doctor.CHECKS["camera"]})
    monkeypatch.setattr(doctor, "CHECK_TIMEOUT", 1.0)
    ((_, finding),) = doctor.diagnose()
    assert (finding.status, finding.message) == ("problem", "no answer in 1 s")
    assert list(doctor.diagnose(camera=False)) == []


@pytest.mark.parametrize("version", ["1.21.0", "1.18.1"])
def test_an_unusable_onnxruntime_is_named(tmp_path, monkeypatch, version):
    record = tmp_path / f"onnxruntime-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: onnxruntime\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    (finding,) = check_runtime(None)
    assert finding.status == "problem"
    assert "onnxruntime>=1.19.2,!=1.21.0" in finding.fix


def test_under_voltage_points_to_the_power_supply(program):
    program("vcgencmd", "echo throttled=0x10001")
    assert any("power supply" in (finding.fix or "") for finding in check_system(None))


@pytest.mark.parametrize(
    ("check", "text", "cause"),
    [
        (check_config, "source.rotat = 90", "rotat"),
        (check_config, "storage.folder = 'edgeface.toml/visits'", "cannot be written"),
        (check_model, "detection.model = 'absent.onnx'", "absent.onnx"),
        (check_model, "detection.gallery = 'edgeface.toml'", "not an ONNX file"),
        (check_camera, "source.input = 'absent.mp4'", "absent.mp4"),
    ],
)
def test_a_fault_in_the_configuration_has_a_cause_and_a_fix(
    config, tmp_path, monkeypatch, check, text, cause
):
    monkeypatch.chdir(tmp_path)
    *_, finding = check(config(text))
    assert finding.status == "problem"
    assert cause in finding.message
    assert finding.fix


def test_checking_storage_creates_nothing(config, tmp_path):
    findings = list(check_config(config(f"storage.folder = '{tmp_path / 'visits'}'")))
    assert "MB free" in findings[-1].message
    assert not (tmp_path / "visits").exists()


def test_a_loop_of_links_is_no_storage_folder(config, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    *_, finding = check_config(config(f"storage.folder = '{tmp_path / 'loop/visits'}'"))
    assert finding.status == "problem"


def test_the_model_and_the_gallery_are_named_by_their_digests(config, format_1):
    model, gallery = check_model(config(f"detection.gallery = '{format_1 / 'gallery.onnx'}'"))
    for finding, file in ((model, SHIPPED_MODEL), (gallery, format_1 / "gallery.onnx")):
        assert hashlib.sha256(file.read_bytes()).hexdigest()[:12] in finding.message


def test_a_model_that_fails_on_an_empty_frame_is_a_problem(monkeypatch):
    def detect(self, image, detect=Detector.detect):
        if not image.any():
            raise ModelError("cannot reshape an empty batch")
        return detect(self, image)

    monkeypatch.setattr(Detector, "detect", detect)
    (finding,) = check_model(None)
    assert (finding.status, finding.message) == ("problem", "cannot reshape an empty batch")


@pytest.mark.parametrize("more", ["", "source.rotate = 180", "source.hflip = true"])
def test_a_sideways_camera_is_told_the_rotation_that_mends_it(config, tmp_path, pilots, more):
    (tmp_path / "view").mkdir()
    Image.open(pilots).rotate(90, expand=True).save(tmp_path / "view" / "1.jpg")
    source = f"source.input = '{tmp_path / 'view'}'\n"
    *_, finding = check_camera(config(source + more))
    assert finding.fix == "Set source.rotate = 90."
    assert [finding.status for finding in check_camera(config(source + "source.rotate = 90"))] == ["ok"]


def test_a_local_name_and_power_saving_are_pointed_out(config, program, monkeypatch):
    program("iw", "echo 'Power save: on'")
    monkeypatch.setattr(addresses, "main_interface", lambda: "lo")
    _, name, saving = check_config(config("page.url = 'http://door.local:8080'"))
    assert (name.status, saving.status) == ("note", "note")
    assert "127.0.0.1" in name.fix
    assert "wifi.powersave 2" in saving.fix
    program("iw", "echo 'Power save: off'")
    _, address = check_config(config("page = { host = '0.0.0.0', password = 'long enough' }"))
    assert (address.status, address.message) == ("ok", "the page's address is http://127.0.0.1:8080")
