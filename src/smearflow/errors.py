"""The errors that smearflow raises on purpose. Each message says what is wrong and what to do."""


class SmearflowError(Exception):
    """Something that the user can mend."""


class InputError(SmearflowError, ValueError):
    """An argument, folder or table that cannot be used."""


class ImageError(InputError):
    """One image that cannot be analysed. A run lists it and goes on."""


class StoreError(SmearflowError):
    """A store that cannot be opened, read or written."""
