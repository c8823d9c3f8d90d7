"""One family of errors. Each message gives the cause and, where there is one, the cure."""


class StreamclfError(Exception):
    """The base of every error that streamclf raises on purpose."""


class InputError(StreamclfError, ValueError):
    """A message, file or argument that cannot be used. `code` is stable, for programs to match."""

    def __init__(self, reason: str, code: str = "invalid") -> None:
        super().__init__(reason)
        self.code = code


class ModelFileError(StreamclfError):
    """A saved model that is damaged, or that a newer version wrote."""
