"""Settings: their declaration, their checks and their file. Nothing here loads Numba."""

from trenches.settings.checked import Settings

__all__ = ["Settings"]
