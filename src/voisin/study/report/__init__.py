"""A Study in words, tables and charts. ``documents.py`` puts the parts together."""
