"""Tutti's statuses, as exceptions."""

OK, PENDING = 0, 1


class Error(Exception):
    """A failure. Its message names the operation, the group and the ranks at fault."""


class InvalidError(Error, ValueError):
    """A bad argument or setting."""


class DeadlineError(Error, TimeoutError):
    """The operation's timeout has passed, which ended it."""


class AbortedError(Error):
    """This rank aborted the operation, or another rank ended it."""


class MismatchError(Error):
    """Ranks made different calls."""


class PeerLostError(Error):
    """The operation needs a rank that has died or finalized."""


BY_STATUS: dict[int, type[Error]] = {
    2: InvalidError,
    3: DeadlineError,
    4: AbortedError,
    5: MismatchError,
    6: PeerLostError,
}
