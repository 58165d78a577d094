"""Bytes only: the framing of a file, its checksums, and the places where files live."""
