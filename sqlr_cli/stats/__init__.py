"""The statistics. They see arrays only: no path, table or progress bar."""
