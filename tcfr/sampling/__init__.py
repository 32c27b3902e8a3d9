"""Monte Carlo CFR on a simulator, and evaluation by sampling."""
