"""Losses, gathered batch by batch in bounded memory."""
