"""What ttc raises and warns."""


class TtcError(RuntimeError):
    """A problem that the user can act on. The message is complete without a traceback."""


class OptionError(TtcError, ValueError):
    """An unknown option, or a value that the option does not take."""


class FallbackWarning(UserWarning):
    """Part of a model runs in PyTorch instead of on the device."""


class RecompileWarning(UserWarning):
    """An input grows with each call, so that each call is compiled."""


def printable(text: object) -> str:
    """One line that cannot steer a terminal, whatever a model or a file has put in it."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
