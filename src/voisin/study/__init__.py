"""The main job: tune a model, test it once, and report."""
