"""The path of a model call within a scope. Unlike the rest of `meter`, it stands above `runtime`."""
