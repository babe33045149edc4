"""Moving a state forward and reading it. `core.Core` is the one way in."""

from .engine import warm_up as warm_up  # where released pickles look for it
