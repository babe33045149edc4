"""The figures of the dashboard, the report page and `Trace.plot()`.

They are plain dictionaries in plotly's schema. plotly's classes take a hundred times longer to
build, which a live dashboard would take from the learner beside it.
"""
