"""One table that agrees with itself: values fitted to every estimate and every gap."""
