"""ONNX Runtime's settings of a session: those that tenlo honours, and refusals of the others."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from tenlo._errors import UnsupportedError
from tenlo._program import Options

CPU_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    """Below ORT_ENABLE_EXTENDED, where ONNX Runtime keeps a model's rounding, tenlo is `strict`."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Either way, tenlo runs one kernel after another, each on all its threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


# Those after the first two change no result in ONNX Runtime, and tenlo has nothing that they tune.
_SETTINGS: dict[str, Any] = {
    "intra_op_num_threads": 0,
    "graph_optimization_level": GraphOptimizationLevel.ORT_ENABLE_ALL,
    "inter_op_num_threads": 0,
    "execution_mode": ExecutionMode.ORT_SEQUENTIAL,
    "enable_cpu_mem_arena": True,
    "enable_mem_pattern": True,
    "enable_mem_reuse": True,
    "use_deterministic_compute": False,
    "log_severity_level": -1,
    "log_verbosity_level": 0,
    "logid": "",
}
_ONLY_DEFAULTS = {"enable_profiling": False, "optimized_model_filepath": ""}


class SessionOptions:
    """As ONNX Runtime's. A setting that tenlo cannot honour raises UnsupportedError."""

    intra_op_num_threads: int
    graph_optimization_level: GraphOptimizationLevel

    def __init__(self) -> None:
        vars(self).update(_SETTINGS | _ONLY_DEFAULTS)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _SETTINGS and (name, value) not in _ONLY_DEFAULTS.items():
            raise UnsupportedError(f"tenlo cannot honour SessionOptions.{name} = {value!r}")
        vars(self)[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        raise UnsupportedError(f"tenlo cannot honour the session's config entry {key!r}")


def get_available_providers() -> list[str]:
    """A session runs on the CPU."""
    return [CPU_PROVIDER]


def compile_options(settings: SessionOptions | None) -> Options:
    if settings is None:
        return {}
    if not isinstance(settings, SessionOptions):
        kind = type(settings)
        raise UnsupportedError(
            f"sess_options must be a tenlo.SessionOptions, not a {kind.__module__}.{kind.__name__}"
        )
    strict = settings.graph_optimization_level < GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    return {"threads": settings.intra_op_num_threads, "strict": strict}


def check_providers(
    providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None,
    provider_options: Sequence[Mapping[str, Any]] | None,
) -> None:
    """As in ONNX Runtime, the list is one of preferences, and what is not there gets a warning."""
    listed = [providers] if isinstance(providers, str) else providers or [CPU_PROVIDER]
    pairs = [(entry, {}) if isinstance(entry, str) else entry for entry in listed]
    names = [name for name, _ in pairs]
    if CPU_PROVIDER not in names:
        raise UnsupportedError(f"tenlo cannot honour providers={names}: it has only {CPU_PROVIDER}")
    if provider_options and len(provider_options) != len(names):
        raise UnsupportedError("provider_options must have an entry for each of the providers")
    for name, options in [*pairs, *zip(names, provider_options or (), strict=False)]:
        if name == CPU_PROVIDER and options:
            raise UnsupportedError(f"tenlo cannot honour the provider_options {list(options)}")
    if skipped := names[: names.index(CPU_PROVIDER)]:
        warnings.warn(f"tenlo has no {', '.join(skipped)}, and uses the CPU", stacklevel=3)
