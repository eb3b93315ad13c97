"""What every score shares: how one is defined, and how it is run."""
