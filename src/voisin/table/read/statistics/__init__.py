"""Reads the files of SPSS, Stata, SAS, R and Weka, with what they declare about each column."""
