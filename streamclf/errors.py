"""One family of errors. Each message gives the cause and, where there is one, the cure."""


class StreamclfError(Exception):
    """The base of every error that streamclf raises on purpose."""


class InputError(StreamclfError, ValueError):
    """A message, file or argument that cannot be used. `code` is stable, for programs to match."""

    def __init__(self, reason: str, code: str = "invalid") -> None:
        super().__init__(reason)
        self.code = code


def not_text(error: UnicodeEncodeError) -> InputError:
    """For wherever users' strings become bytes. JSON's escapes, and arguments in another encoding, can cause this."""
    found = ascii(error.object[max(0, error.start - 20) : error.end + 20][:80])
    return InputError(f"{found} holds a lone surrogate, which is not valid UTF-8.", "bad_encoding")


class ModelFileError(StreamclfError):
    """A saved model that is damaged, or that a newer version wrote."""


class TeacherError(StreamclfError):
    """A teacher gave no answer. It `refused` this very item, or else may answer later: after `wait` seconds, if set."""

    def __init__(self, reason: str, *, refused: bool = False, wait: float = 0) -> None:
        super().__init__(reason)
        self.refused, self.wait = refused, wait
