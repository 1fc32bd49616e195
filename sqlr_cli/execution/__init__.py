"""Running tasks in this process or in others. It knows no genetics."""
