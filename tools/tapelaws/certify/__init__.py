"""Certifies any backend at four levels. docs/certifying.md says what each means."""
