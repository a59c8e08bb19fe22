"""The Python interface. Stored pickles name `trenches.model.api`, so that path stays."""
