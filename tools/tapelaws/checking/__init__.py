"""Runs laws on a backend, shrinks what fails, and reports."""
