"""The web service that `scanpy-scmap serve` runs. It needs the `web` extra."""
