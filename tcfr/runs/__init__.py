"""Runs: configs, the run loop, checkpoints and what a run leaves behind."""
