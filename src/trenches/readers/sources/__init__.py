"""Where rows come from: files, folders, pipes, frames, matrices and dicts."""
