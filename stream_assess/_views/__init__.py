"""Results as text, figures and pages."""

from .figures.timeline import plot
from .text import as_html, as_text

__all__ = ["as_html", "as_text", "plot"]
