"""The command line: a thin client of the jobs. It imports no numerical library itself."""
