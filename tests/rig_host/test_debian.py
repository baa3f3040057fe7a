"""Installing as people do, on Bookworm with Python 3.11 and on Trixie with 3.13.

The installer's tests follow one system through its life, so they run in this order.
"""

import json
import re
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
INSTALL, UNINSTALL = "firmware_scripts/install.sh", "firmware_scripts/uninstall.sh"
CONFIG, DATA = "/etc/edgeface/edgeface.toml", "/var/lib/edgeface/visit.jpg"
AS_THE_SERVICE = "cd /var/lib/edgeface; runuser -u edgeface --"
NUMPY = "/opt/edgeface/current/bin/python -c 'import numpy; print(numpy.__file__)'"
APT_NUMPY = "/usr/lib/python3/dist-packages/numpy/__init__.py"
OWNERS_FILES = f"stat -c '%n %U %G %a %y' {CONFIG} {DATA}; cat {CONFIG} {DATA}"
# What Raspberry Pi OS or its picamera2 brings, and pip then keeps. Bookworm's PyAV is too old to be kept,
# and so is either system's Pillow for pillow-heif.
PREINSTALLED = {
    "bookworm": "python3-gpiozero python3-paho-mqtt python3-tqdm",
    "trixie": "python3-gpiozero python3-paho-mqtt python3-tqdm python3-av",
}
KEPT = {"bookworm": {"numpy": "1.24.2"}, "trixie": {"numpy": "2.2.4", "av": "14.2.0"}}


def count_faces(output):
    return len(json.loads(output)["faces"])


def test_a_32_bit_system_is_refused_untouched(debian):
    debian(
        f"{UNINSTALL} --purge; mkdir -p /tmp/armhf; echo 'echo armhf' >/tmp/armhf/dpkg; chmod +x /tmp/armhf/*"
    )
    assert "64-bit" in debian(f"PATH=/tmp/armhf:$PATH {INSTALL}", status=1)
    debian("test ! -e /opt/edgeface")


def test_it_asks_for_sudo(debian):
    assert "sudo" in debian(f"runuser -u nobody -- {INSTALL}", status=1)


def test_first_installation(debian, suite):
    debian(f"apt-get -qq update; apt-get -qq install --no-install-recommends {PREINSTALLED[suite]}")
    debian(f"umask 077; {INSTALL} --network >/tmp/installed.txt")
    assert count_faces(debian(f"{AS_THE_SERVICE} edgeface detect --sample --json")) == 3
    assert debian(NUMPY) == APT_NUMPY
    assert debian(f"stat -c '%U %G %a' {CONFIG}") == "root edgeface 640"
    assert "video" in debian("id -Gn edgeface").split()
    assert debian("systemctl is-enabled edgeface") == "enabled"
    assert debian("systemd-analyze verify /etc/systemd/system/edgeface.service") == ""
    debian("systemd-analyze security --offline=true --threshold=25 /etc/systemd/system/edgeface.service")


def test_detect_enroll_and_clips_work_on_the_system_s_own_libraries(debian, suite):
    output = debian("/opt/edgeface/current/bin/python tests/rigs/smoke.py")
    assert json.loads(output.splitlines()[-1]).items() >= KEPT[suite].items()


def test_a_new_configuration_reports_movement(debian):
    debian(f"grep -x 'motion = true' {CONFIG}")


def test_the_service_s_command_reports_a_visit(debian):
    debian("install -m 644 tests/data/videos/head-turn.mp4 /tmp")
    command = debian("sed -n 's/^ExecStart=//p' /etc/systemd/system/edgeface.service")
    # A copy on loopback and a free port, as the rig shares this machine's network.
    debian(f"sed 's/^host = .0.0.0.0./port = 0/' {CONFIG} >/tmp/loopback.toml; chmod 644 /tmp/loopback.toml")
    command = command.replace(CONFIG, "/tmp/loopback.toml")
    output = debian(f"{AS_THE_SERVICE} {command} --json /tmp/head-turn.mp4 2>/dev/null")
    assert [json.loads(line)["event"] for line in output.splitlines()] == ["enter", "identified", "leave"]


def test_the_printed_password_is_the_page_s_and_the_visit_is_kept(debian):
    printed = debian("cat /tmp/installed.txt")
    assert re.search(r"Page: +http://(\d+\.){3}\d+:8080$", printed, re.MULTILINE)
    password = re.search(r"Password: +(\S{19})$", printed, re.MULTILINE)[1]
    page = "from edgeface.watch.config import *; import sys; p = load_config(Path(sys.argv[1])).page"
    shown = debian(f"/opt/edgeface/current/bin/python -Ic '{page}; print(p.host, p.password)' {CONFIG}")
    assert shown == f"0.0.0.0 {password}"
    (visit,) = debian(f"{AS_THE_SERVICE} edgeface visits recordings --json").splitlines()
    assert json.loads(visit)["clip"].startswith("/var/lib/edgeface/recordings/clips/")


def test_an_upgrade_keeps_numpy_and_the_owner_s_choices(debian):
    debian(f"echo '# mine' >>{CONFIG}; {AS_THE_SERVICE} cp /tmp/head-turn.mp4 {DATA}; truncate -s 0 {DATA}")
    debian("systemctl disable edgeface")
    before = debian(OWNERS_FILES)
    assert "Password" not in debian(f"{INSTALL} --network")
    assert debian(OWNERS_FILES) == before
    assert debian("systemctl is-enabled edgeface", status=1) == "disabled"
    assert debian(NUMPY) == APT_NUMPY
    assert len(debian("ls -d /opt/edgeface/venv-*").split()) == 1
    debian("install -D -m 644 tests/data/videos/signer.mkv /tmp/people/signer/signer.mkv")
    debian(f"{AS_THE_SERVICE} edgeface enroll /tmp/people -o people.onnx; test -s people.onnx")


def test_a_failed_upgrade_leaves_the_old_version(debian):
    assert "still in place" in debian(f"PIP_NO_INDEX=1 {INSTALL}", status=1)
    assert len(debian("ls -d /opt/edgeface/venv-*").split()) == 1
    assert count_faces(debian("edgeface detect --sample --json")) == 3


def test_uninstalling_keeps_data_until_it_is_purged(debian):
    before = debian(OWNERS_FILES)
    debian(f"systemctl enable edgeface; {UNINSTALL}; {UNINSTALL}")
    assert debian("find /opt /usr/local/bin /etc/systemd -name '*edgeface*'") == ""
    assert debian(OWNERS_FILES) == before
    debian(f"{UNINSTALL} --purge")
    assert (
        debian("find /etc /var/lib -name '*edgeface*'; grep edgeface /etc/passwd /etc/group", status=1) == ""
    )


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    """The wheel, the sdist and a bare repository, in a folder without the checkout."""
    folder = tmp_path_factory.mktemp("downloads")
    subprocess.run(["uv", "build", "--quiet", "--out-dir", folder, REPOSITORY], check=True)
    subprocess.run(["git", "clone", "--quiet", "--bare", REPOSITORY, folder / "edgeface.git"], check=True)
    return folder


@pytest.fixture(scope="module")
def environment(debian, suite):
    debian("apt-get -qq update; apt-get -qq install --no-install-recommends git python3-venv")
    debian("python3 -m venv --clear /tmp/venv")
    version = {"bookworm": "3.11", "trixie": "3.13"}[suite]
    assert debian("/tmp/venv/bin/python --version").startswith(f"Python {version}.")
    return "/tmp/venv"


@pytest.mark.parametrize("source", ["/mnt/*.whl", "/mnt/*.tar.gz", "git+file:///mnt/edgeface.git"])
def test_pip_installs_a_detector_without_training_libraries(debian, environment, downloads, source):
    pip = f"{environment}/bin/pip --quiet"
    debian(f"{pip} uninstall --yes edgeface; {pip} install --no-compile {source}", cwd=downloads)
    assert count_faces(debian(f"{environment}/bin/edgeface detect --sample --json", cwd=downloads)) == 3
    installed = set(debian(f"cd {environment}/lib/*/site-packages; ls -d * edgeface/*").split())
    assert "edgeface/py.typed" in installed
    assert not installed & {"av", "cv2", "onnx", "scipy", "sklearn", "torch"}
