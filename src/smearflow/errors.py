"""The errors that smearflow raises on purpose. Each message says what is wrong and what to do."""


class SmearflowError(Exception):
    """Something that the user can mend."""


class InputError(SmearflowError, ValueError):
    """An argument, folder or table that cannot be used."""


class ImageError(InputError):
    """One image that cannot be analysed. A run lists it and goes on."""


class StoreError(SmearflowError):
    """A store that cannot be opened, read or written."""


class AnalysisError(RuntimeError):
    """Code failed on an image. The fault is smearflow's or an extension's, so the image waits and the run fails.

    Attributes
    ----------
    path : str
        The image.
    trace : str
        The original error with its traceback, as text, which can travel between processes.
    """

    def __init__(self, path: str, trace: str) -> None:
        super().__init__(path, trace)
        self.path, self.trace = path, trace

    def __str__(self) -> str:
        return f"{self.path}: analysing it met a bug in smearflow or in an extension.\n{self.trace}"
