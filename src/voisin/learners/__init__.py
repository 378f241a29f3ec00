"""Estimators on matrices: the contract, the table of families, and a folder for each family."""
