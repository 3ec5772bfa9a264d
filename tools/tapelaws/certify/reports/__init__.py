"""A certificate as text, JSON, JUnit XML and HTML. Whatever a backend says stays text in each."""
