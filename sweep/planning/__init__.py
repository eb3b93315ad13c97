"""From the command line to the frozen plan of a launch."""
