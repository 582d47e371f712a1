"""Tutti's statuses, as exceptions."""

OK, PENDING, ABORTED = 0, 1, 4


class Error(Exception):
    """A failure. Its message names the operation, the group and the ranks at fault."""

    def __init__(self, *args: object, culprits: tuple[int, ...] = ()) -> None:
        super().__init__(*args)
        self.culprits = culprits  # the ranks that the message blames, numbered as in the group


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
    ABORTED: AbortedError,
    5: MismatchError,
    6: PeerLostError,
}
