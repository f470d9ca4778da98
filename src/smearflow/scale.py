"""The facts that tie pixels to micrometres."""

from smearflow.errors import InputError

RED_CELL_UM = 7.5
PIXEL_SIZE_RANGE_UM = (0.01, 1.0)


def check_pixel_size(pixel_size_um: float | None) -> None:
    """Raise `InputError` for a pixel's width, in µm, that no microscope gives.

    Parameters
    ----------
    pixel_size_um : float or None
        From 0.01 to 1 passes, and so does None.

    Examples
    --------
    >>> check_pixel_size(10)
    Traceback (most recent call last):
    smearflow.errors.InputError: A pixel size of 10 µm is outside 0.01 to 1...
    """
    low, high = PIXEL_SIZE_RANGE_UM
    if pixel_size_um is not None and not low <= pixel_size_um <= high:
        raise InputError(
            f"A pixel size of {pixel_size_um:g} µm is outside {low:g} to {high:g}. "
            "Give the width of one pixel in µm: at 10 pixels per µm that is 0.1."
        )
