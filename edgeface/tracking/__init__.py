"""From frames to events: where to look, who is who, and when a visit begins and ends."""
