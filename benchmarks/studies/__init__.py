"""Published claims, tried again with the public API. `--tiny` runs each in seconds."""
