"""Compiles kernels before they are needed, in several processes side by side."""
