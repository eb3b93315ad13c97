"""The results folder: its runs, their files and their locks. docs/results.md describes the format."""
