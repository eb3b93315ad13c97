"""The results folder: its runs, their files and their locks. docs/results.md describes the format.

`folder.RunFolder` owns one run's files, and `result.Result` is its metrics.json. `sources` decides whether
a stored number is still current.
"""
