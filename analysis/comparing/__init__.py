"""The parts of `disweep.analysis.compare`."""
