"""Every setting, its `TURNSCOPE_*` variable and its check."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from turnscope.errors import InputError, SettingsError, warn_once
from turnscope.records import Diagnosis, Finding, Policy, Recording
from turnscope.times import DAY_S, parse_duration_s

Detector = Callable[[Recording, Diagnosis], Iterable[Finding]]
KeepRule = Callable[[Recording, Diagnosis], bool]


PersonalKind = Literal[
    "name", "street", "birth_date", "id_number", "account", "email", "phone", "card", "iban", "ssn",
    "cn_id", "ip", "user",
]  # fmt: skip


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A cache rate that is left out is the input rate."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    input_audio: float | None = None
    output_audio: float | None = None
    output_image: float | None = None

    def __post_init__(self) -> None:
        if not all(rate is None or 0 <= rate <= 1e9 for rate in msgspec.structs.astuple(self)):
            raise SettingsError("a price must be a number from 0 to 1,000,000,000")


class Settings(Struct, frozen=True, kw_only=True):
    """See docs/settings.md."""

    db: str | None = None
    disabled: bool = False

    sample_rate: float = 0.05
    sample_rates: dict[str, float] = field(default_factory=dict)
    grace: float = 3 * 24 * 3600
    hold_mb: float = 256
    retain: float | None = None
    keep_slower_than: float | None = None
    keep_costlier_than: float | None = None
    keep: KeepRule | None = None

    export: Any = None  # a URL or an SDK SpanExporter
    export_max_trace_mb: float = 5
    tracer_provider: Any = None  # the app's OpenTelemetry TracerProvider, or "global"

    record_content: bool = True
    max_text_chars: int = 65_536
    redact_patterns: dict[str, str] = field(default_factory=dict)
    redact_keys: tuple[str, ...] = ()
    redact_allow: tuple[str, ...] = ()
    redact_off: tuple[PersonalKind, ...] = ()
    redact_with: Callable[[str], str] | None = None

    prices: dict[str, Price] = field(default_factory=dict)
    detectors: tuple[Detector, ...] = ()
    overrule: dict[str, tuple[str, ...]] = field(default_factory=dict)
    control_flow: tuple[type[BaseException], ...] = ()

    queue_mb: float = 128
    patch_thread_pools: bool = True

    def retained_since_ns(self) -> int | None:
        """The time before which `retain` deletes sessions, if it is set."""
        return None if self.retain is None else time.time_ns() - int(self.retain * 1e9)

    def store_path(self) -> Path:
        """The store's file: `db`, else one in the user's data folder."""
        if self.db:
            return home_expanded(self.db).absolute()
        from platformdirs import user_data_dir

        try:
            folder = user_data_dir("turnscope", appauthor=False)
        except RuntimeError:  # older releases of platformdirs leave the "~" in
            folder = "~"
        return home_expanded(folder) / "turnscope.db"

    def policy(self, agent: str) -> Policy:
        """What to stamp on this agent's sessions."""
        return Policy(
            self.sample_rates.get(agent, self.sample_rate),
            self.grace,
            self.keep_slower_than,
            self.keep_costlier_than,
            tuple((tool, kind) for tool, kinds in self.overrule.items() for kind in kinds),
            min(self.hold_mb, 1e12),  # it is stored as JSON, which has no infinity
        )


def home_expanded(path: Path | str) -> Path:
    """The path with its leading `~` expanded, or SettingsError if that names no folder."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise SettingsError(
            f"there is no home folder for {Path(path).parts[0]}; set HOME, or give a full path"
            " (for the store, in TURNSCOPE_DB)"
        ) from None


_NUMBER_RANGES = {
    "sample_rate": (0, 1),
    "grace": (0, 1e9),
    "hold_mb": (0, math.inf),
    "export_max_trace_mb": (0, math.inf),
    "keep_slower_than": (0, math.inf),
    "keep_costlier_than": (0, math.inf),
    "max_text_chars": (100, 500_000),
    "queue_mb": (0.01, math.inf),
}
_HIDING = ("record_content", "redact_patterns", "redact_keys")
_CODE_ONLY = ("keep", "redact_with", "detectors", "control_flow")
_SWITCHES = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_TYPES = Settings.__annotations__


def changed(settings: Settings, changes: Mapping[str, object]) -> Settings:
    """Return `settings` with `changes`, or raise SettingsError naming the bad one."""
    checked = {name: _check(name, value, name) for name, value in changes.items()}
    return msgspec.structs.replace(settings, **checked)


def from_environment(on_error: Callable[[SettingsError], None] | None = None) -> Settings:
    """Read the `TURNSCOPE_*` variables. With `on_error`, a bad one keeps its default.

    But if it was meant to hide something, no content is recorded: the default would show it.
    """
    values: dict[str, Any] = {}
    fallbacks: dict[str, Any] = {}
    for name in _TYPES:
        variable = f"TURNSCOPE_{name.upper()}"
        text = os.environ.get(variable, "").strip()
        if not text or name in _CODE_ONLY:
            continue
        try:
            values[name] = _check(name, _decode(name, text, variable), variable)
        except SettingsError as error:
            if on_error is None:
                raise
            if name in _HIDING:
                fallbacks["record_content"] = False
                error.args = (f"{error}; until that is mended, no content is recorded",)
            on_error(error)
    return Settings(**values | fallbacks)


def heeding_otel_switch(settings: Settings) -> Settings:
    """`settings`, with forwarding off if `OTEL_SDK_DISABLED` asks for that."""
    if settings.export is None or os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() != "true":
        return settings
    warn_once("export", SettingsError("OTEL_SDK_DISABLED is set, so sessions are only stored"))
    return msgspec.structs.replace(settings, export=None)


def _decode(name: str, text: str, label: str) -> object:
    container = getattr(_TYPES[name], "__origin__", None)
    if container is dict or (container is tuple and text.startswith("[")):
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError as error:
            raise SettingsError(f"{label} must be JSON: {error}") from None
    if container is tuple:
        return [item.strip() for item in text.split(",")]
    if name in _NUMBER_RANGES:
        try:
            return float(text)
        except ValueError:
            raise SettingsError(f"{label} must be a plain number, not {text!r}") from None
    return _SWITCHES.get(text.lower(), text) if _TYPES[name] is bool else text


def _check(name: str, value: Any, label: str) -> Any:
    if name not in _TYPES:
        raise SettingsError(f"there is no setting {name!r}; the settings are {', '.join(_TYPES)}")
    if name in _CODE_ONLY:
        return _check_code(name, value)
    if name == "export":
        return _check_export(value, label)
    if name == "tracer_provider":
        return _check_provider(value, label)
    if name == "retain" and value is not None:
        return _check_retain(value, label)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif hasattr(value, "total_seconds"):
        value = value.total_seconds()
    try:
        value = msgspec.convert(value, _TYPES[name], strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{label} is not valid: {error}") from None
    if name == "sample_rates":
        return {agent: _check("sample_rate", rate, label) for agent, rate in value.items()}
    if name == "redact_patterns":
        _check_patterns(value, label)
    if name in _NUMBER_RANGES and value is not None:
        low, high = _NUMBER_RANGES[name]
        if not low <= value <= high:
            bounds = f"at least {low}" if high == math.inf else f"from {low} to {high:,.0f}"
            raise SettingsError(f"{label} must be {bounds}, not {value}")
    return value


def _check_code(name: str, value: Any) -> Any:
    if name in ("keep", "redact_with"):
        if value is not None and not callable(value):
            raise SettingsError(f"{name} must be a function")
        return value
    items = (value,) if callable(value) or not isinstance(value, Iterable) else tuple(value)
    if name == "detectors" and not all(map(callable, items)):
        raise SettingsError("detectors must be a list of functions")
    if name == "control_flow" and not all(
        isinstance(item, type) and issubclass(item, BaseException) for item in items
    ):
        raise SettingsError("control_flow must be a list of exception classes")
    return items


def _check_retain(value: object, label: str) -> float:
    text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value).strip()
    try:
        seconds = parse_duration_s(text)
    except InputError:
        seconds = 0
    # A bare 30, meant as days, would delete everything.
    if not seconds or (seconds < DAY_S and text[-1].isdigit()):
        raise SettingsError(f"{label} must be an age with its unit, such as 90d, not {value!r}")
    return seconds


def _check_export(value: Any, label: str) -> Any:
    schemes = ("http://", "https://", "grpc://", "grpcs://")
    if isinstance(value, str) and value.lower().startswith(schemes):
        return value
    if value is None or callable(getattr(value, "export", None)):
        return value
    raise SettingsError(f"{label} must be a SpanExporter or a URL starting {', '.join(schemes)}")


def _check_provider(value: Any, label: str) -> Any:
    if isinstance(value, str) and value.lower() == "global":
        return "global"
    if value is None or (hasattr(value, "get_tracer") and not isinstance(value, type)):
        return value
    raise SettingsError(f"{label} must be a TracerProvider, or 'global' for the global one")


def _check_patterns(patterns: Mapping[str, str], label: str) -> None:
    import re2

    from turnscope.patterns import re2_options

    for rule, pattern in patterns.items():
        try:
            re2.compile(pattern, re2_options())
        except re2.error as error:
            raise SettingsError(f"{label}: {rule!r} is not an RE2 pattern: {error}") from None
