"""Every option, declared once. The command line and the Python functions are made from these."""
