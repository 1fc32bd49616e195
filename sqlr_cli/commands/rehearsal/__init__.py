"""A small part of a command's real work, timed and weighed, and scaled up to all of it."""
