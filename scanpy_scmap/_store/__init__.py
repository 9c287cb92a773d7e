"""The only package that knows our keys in `.var`, `.varm`, `.obs`, `.obsm` and `.uns`."""
