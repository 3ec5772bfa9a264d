"""A certificate as text, JSON, JUnit XML and HTML. Whatever a backend says stays text in each."""

from tapelaws.certify.reports import documents, page

REPORTS = {"json": documents.as_json, "junit": documents.as_junit, "html": page.as_html}
