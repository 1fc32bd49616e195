"""Statistical checks of sqlr: `make validate`."""
