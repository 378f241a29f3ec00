"""A Recipe and a Learner: the only thing that is saved, or given raw rows."""
