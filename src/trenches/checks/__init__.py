"""Every check that can stop a run."""
