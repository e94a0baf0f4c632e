"""An exception for each kind of error."""


class Error(Exception):
    """What all of idlease's errors are. The message says the cause, and the way out."""

    code = "error"


class InvalidError(Error, ValueError):
    """A name, URL, count, date or format is wrong. Nothing was consumed."""

    code = "invalid"


class NotFoundError(Error):
    """The store holds no sequence of this name."""

    code = "not_found"


class ConflictError(Error):
    """The store holds something else under this name than the call requires."""

    code = "conflict"


class ExhaustedError(Error):
    """Fewer IDs are left than were asked for. Nothing was consumed."""

    code = "exhausted"


class NeedsFloorError(Error):
    """Leasing has stopped, because the store cannot show which IDs are in use."""

    code = "needs_floor"


class UnavailableError(Error):
    """The store or the ledger did not answer. The same call may succeed later."""

    code = "unavailable"


class SetupError(Error):
    """The store or the ledger cannot be used as it is set up."""

    code = "setup"


class UnreadableError(Error):
    """Something in the store is damaged, or was written by a newer release."""

    code = "unreadable"


class ClosedError(Error):
    """The client was closed."""

    code = "closed"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def of(code: str, message: str) -> Error:
    """The exception for an error of the Rust client."""
    return _BY_CODE.get(code, Error)(message)
