"""The errors and warnings that ttc gives its users."""


class TtcError(RuntimeError):
    """A problem that the user can act on. The message is complete without a traceback."""


class OptionError(TtcError, ValueError):
    """An unknown option, or a value that the option does not take."""


class FallbackWarning(UserWarning):
    """Part of a model runs in PyTorch instead of on the device."""


class RecompileWarning(UserWarning):
    """An input's sizes keep changing, and each new set of them needs a compilation."""


def printable(text: object) -> str:
    """`text` on one line, with control characters escaped, so that a name from a model cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
