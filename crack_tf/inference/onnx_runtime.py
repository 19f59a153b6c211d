"""ONNX Runtime sessions. The package imports `onnxruntime` only here, with telemetry disabled."""

import os

# Official builds upload usage events unless this is set before the library initializes.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

onnxruntime.disable_telemetry_events()

VERSION: str = onnxruntime.__version__
FATAL_LOG_SEVERITY = 4  # Errors are raised as exceptions, so their log lines are duplicates.


def create_session(graph: bytes) -> onnxruntime.InferenceSession:
    """Returns a CPU session for a serialized ONNX model. Several threads may run it at once."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_LOG_SEVERITY
    options.intra_op_num_threads = get_thread_count()
    # Busy-waiting workers would take the cores from the thread that decodes or measures.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory pattern is planned and retained for each input shape, and window shapes vary.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def get_thread_count() -> int:
    """Returns `OMP_NUM_THREADS`, which schedulers such as Ray set, or else the usable CPU count."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else os.process_cpu_count() or 1
