"""The parts of `edgeface.Tracker`. None of them has files, threads or sockets.

`scanner` decides where to run the detector, and `association` assigns its faces to `tracks`. `smoothing`
follows a face between those detections, and `movement` follows callers who show none.
"""
