"""Results as text, figures and pages."""

from .._values.results import renderers
from .figures.timeline import plot
from .text import as_html, as_text

renderers.update(text=as_text, html=as_html, figure=plot)
