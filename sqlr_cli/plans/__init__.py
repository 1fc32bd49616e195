"""Work as tasks, and what each task keeps."""
