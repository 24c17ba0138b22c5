"""The public entry points. Each validates its arguments, calls the lower layers, warns, and wraps the result."""
