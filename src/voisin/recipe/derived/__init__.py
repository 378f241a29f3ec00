"""The columns that --derive computes and --relabel renames, before anything is learned."""
