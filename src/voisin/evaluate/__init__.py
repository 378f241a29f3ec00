"""Scoring predictions that any tool has made."""
