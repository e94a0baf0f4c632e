"""Unique IDs and business numbers from Redis or SQL, and never the same one twice."""

import atexit

from idlease._errors import (
    ClosedError,
    ConflictError,
    Error,
    ExhaustedError,
    InvalidError,
    NeedsFloorError,
    NotFoundError,
    SetupError,
    UnavailableError,
    UnreadableError,
)
from idlease._native import Client, FloorRequest, Number, Numbers, Sequence, _close_all

__all__ = [
    "Client",
    "ClosedError",
    "ConflictError",
    "Error",
    "ExhaustedError",
    "FloorRequest",
    "InvalidError",
    "NeedsFloorError",
    "NotFoundError",
    "Number",
    "Numbers",
    "Sequence",
    "SetupError",
    "UnavailableError",
    "UnreadableError",
]

atexit.register(_close_all)
