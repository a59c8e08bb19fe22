"""A correction for each slice that brings predicted click rates to observed ones."""
