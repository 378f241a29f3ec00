"""A regular package, so that no installed one called "tests" can hide the twins."""
