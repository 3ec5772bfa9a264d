"""The reference: plain NumPy, written to be obviously right. It shares no arithmetic with the engine."""
