"""What earlier releases stored opens whole."""

import json
import shutil

from click.testing import CliRunner

from edgeface.cli import main


def test_a_folder_with_history_format_1_lists_the_same_visits(format_1, tmp_path):
    written = format_1.with_name("history-1")
    folder = shutil.copytree(written / "recordings", tmp_path / "recordings")
    result = CliRunner().invoke(main, ["visits", str(folder), "--json"], env={"TZ": "UTC"})
    lines = result.stdout.replace(f"{folder}/", "").splitlines()
    expected = (written / "visits.jsonl").read_text().splitlines()
    for found, wanted in zip(map(json.loads, lines), map(json.loads, expected), strict=True):
        assert all(found[key] == wanted[key] for key in ("id", "camera", "name", "snapshot", "clip"))
