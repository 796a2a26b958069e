"""A report as text, Markdown or SARIF."""
