"""Symbols to FSTs. Knows no audio."""
