"""Options that several benchmarks take."""

import functools
from pathlib import Path

import click

real_streams_option = functools.partial(
    click.option, "--real", "folder", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
