"""Moving a state forward and reading it. `core.Core` is the one way in."""
