"""How a trait's null models allow for relatives and the polygenic background."""
