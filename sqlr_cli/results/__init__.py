"""Results: sorted runs on disk, their ranked stream, and the files that users get."""
