"""The readers behind `disweep.analysis.runs.load_results`, one for each kind of input."""
