"""Genes against variants. A rough product picks the pairs, and a scan's own test confirms them."""
