"""What rebuilds the shipped models. Nothing here is in the wheel; run a script as `python -m export.NAME`."""
