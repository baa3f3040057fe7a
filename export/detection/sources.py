"""The data sets that the shipped detector is tuned on, and each one's part."""

from export.detection.corpus import Source

SOURCES = {
    "news": Source(faces=0.36, others=0.25, scales=(0.55, 1)),
    "wider": Source(faces=0.15, others=0.12, scales=(0.35, 0.8)),
    "wider-2": Source(faces=0.06, others=0.05, scales=(0.35, 0.8)),
    "mafa": Source(faces=0.06, others=0.02),
    "classrooms": Source(faces=0.07, others=0.02, scales=(0.25, 0.85)),
    "voc": Source(faces=0.07, others=0.38, scales=(0.7, 1)),
    "masks": Source(faces=0.06, others=0.01, scales=(0.7, 1)),
    "fairface": Source(faces=0.10, others=0, portraits=True),
    "cfp": Source(faces=0.04, others=0, portraits=True),
    "london": Source(faces=0.02, others=0, scales=(1, 1), portraits=True),
    "fgnet": Source(faces=0.01, others=0, portraits=True),
    "clothing": Source(faces=0, others=0.05, scales=(0.5, 0.5)),
    "backgrounds": Source(faces=0, others=0.07),
    "lookalikes": Source(faces=0, others=0.03),
}
