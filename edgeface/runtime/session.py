"""The one place where an ONNX file is checked and handed to onnxruntime."""

import hashlib
import os
from numbers import Integral
from pathlib import Path
from typing import Literal

import onnxruntime

from edgeface.common.files import StrPath
from edgeface.common.memory import free_memory
from edgeface.errors import ModelError, SettingError
from edgeface.runtime.onnxfile import outline

Kind = Literal["detector", "gallery", "features"]

# The newest format of each kind's inputs, outputs and metadata. Embedded parameters have their own.
FORMATS: dict[Kind, int] = {"detector": 1, "gallery": 1, "features": 1}
MAX_MODEL_BYTES = 256 * 2**20
MAX_THREADS = 256
ARENA_FROM_BYTES = 500e6  # with so much free, a session keeps its working memory between calls
SHIPPED = Path(__file__).parents[1] / "models"
_IR_VERSION_FIELD = b"\x08"  # with which every ONNX file starts
_STANDARD_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}
# Before 1.32, x86's blocked layout fails on a float convolution of no patches, as in an empty frame.
_OLD_RUNTIME = tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 32)
FAULTY_OPTIMIZERS = ["NchwcTransformer"] if _OLD_RUNTIME else []
_OPTION_FOR = {"detector": "--model", "gallery": "--gallery"}

onnxruntime.disable_telemetry_events()


def open_session(
    source: StrPath | bytes, kind: Kind, threads: int = 1, *, profile_prefix: StrPath | None = None
) -> onnxruntime.InferenceSession:
    """Load a detector or a gallery. With `profile_prefix`, onnxruntime records each node's time there."""
    return start_session(read_model(source, kind), kind, threads, describe(source, kind), profile_prefix)


def start_session(
    data: bytes, kind: Kind, threads: int, label: str, profile_prefix: StrPath | None = None
) -> onnxruntime.InferenceSession:
    """Of what `read_model` has checked."""
    if not isinstance(threads, Integral) or not 1 <= threads <= MAX_THREADS:
        raise SettingError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    options.enable_mem_pattern = False  # it plans for shapes that recur, which survivors never do
    # Without the arena, each call maps its working memory afresh, which can take as long as the work.
    options.enable_cpu_mem_arena = free_memory() >= ARENA_FROM_BYTES
    options.log_severity_level = 4  # failures arrive as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    options.add_session_config_entry("session.load_model_format", "ONNX")
    if profile_prefix is not None:
        options.enable_profiling, options.profile_file_prefix = True, os.fspath(profile_prefix)
    try:
        session = onnxruntime.InferenceSession(
            data,
            options,
            ["CPUExecutionProvider"],
            enable_fallback=False,
            disabled_optimizers=FAULTY_OPTIMIZERS if kind == "detector" else [],
        )
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise ModelError(f"{label}: onnxruntime cannot load it: {one_line(error)}") from error
    vars(session)["_model_bytes"] = None  # it keeps them only to fall back on other providers
    return session


def releasing(session: onnxruntime.InferenceSession) -> onnxruntime.RunOptions:
    """For a call after which the session keeps no working memory."""
    options = onnxruntime.RunOptions()
    if session.get_session_options().enable_cpu_mem_arena:
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    return options


def read_model(source: StrPath | bytes, kind: Kind) -> bytes:
    """The bytes of a self-contained edgeface file of the given kind, in a format that this release reads."""
    try:
        data = source if isinstance(source, bytes) else _read(Path(source))
    except OSError as error:
        raise ModelError(f"{describe(source, kind)}: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"{describe(source, kind)}: {error}") from None
    # The package's own graphs are as trusted as its code.
    is_shipped = not isinstance(source, bytes) and Path(source).parent == SHIPPED
    if fault := _fault(data, kind, nodes=not is_shipped):
        raise ModelError(f"{describe(source, kind)}: {fault}")
    return data


def digest(data: bytes) -> str:
    """What tells one model file from another: the first 12 digits of its SHA-256."""
    return hashlib.sha256(data).hexdigest()[:12]


def describe(source: StrPath | bytes, kind: Kind) -> str:
    return f"the {kind}" if isinstance(source, bytes) else os.fspath(source)


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]


def _read(path: Path) -> bytes:
    size = path.stat().st_size
    if size > MAX_MODEL_BYTES:
        raise ModelError(f"{size / 2**20:.0f} MB is over the limit of {MAX_MODEL_BYTES >> 20} MB for a model")
    with path.open("rb") as file:
        return file.read(size or MAX_MODEL_BYTES)  # a pipe has no size


def _fault(data: bytes, kind: Kind, nodes: bool) -> str | None:
    if data.startswith(b"PK"):
        return "not an ONNX file; `edgeface export` makes one from a trained .npz"
    if not data.startswith(_IR_VERSION_FIELD):
        return "not an ONNX file" if data else "the file is empty"
    try:
        found = outline(data, nodes)
    except ValueError as error:
        return str(error)
    if not found.has_graph:
        return "truncated: it ends before its graph"
    found_kind, version = found.metadata.get("edgeface.kind"), found.metadata.get("edgeface.format", "")
    if found_kind is None or not version.isdecimal():
        return f"an ONNX file, but not an edgeface {kind}"
    if found_kind != kind:
        hint = f"; give it to {_OPTION_FOR[found_kind]}" if found_kind in _OPTION_FOR else ""
        return f"this is a {found_kind}, not a {kind}{hint}"
    if int(version) > FORMATS[kind]:
        return f"format {version} is newer than this release reads ({FORMATS[kind]}); upgrade edgeface"
    if found.has_external_data:
        return "it keeps weights in other files (ONNX external data), which edgeface never reads"
    if foreign := found.domains - _STANDARD_DOMAINS:
        return f"it uses operators outside the ONNX standard ({min(foreign)!r}), which edgeface never runs"
    return None
