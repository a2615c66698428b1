"""Errors that are shown to the user without a traceback."""


class AltruismError(ValueError):
    """An error that the user can correct. Its message names the cause and the remedy."""


class InterruptedRunError(AltruismError):
    """A signal cancelled the simulation. Finished cells are kept."""
