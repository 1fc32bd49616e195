"""Tables, matrices and lists."""
