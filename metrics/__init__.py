"""Scores as functions of codes and factors."""
