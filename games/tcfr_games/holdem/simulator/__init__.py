"""Whole hands as a simulator, for sampling and Deep CFR."""
