"""Several certificates side by side."""
