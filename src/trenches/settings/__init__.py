"""Settings: their declaration, their checks and their file. Nothing here loads Numba."""

from trenches.settings.declared import Settings

__all__ = ["Settings"]
