"""One file for each command. It parses, calls one function of the library, and prints.

The docstring of a command's function is its help.
"""
