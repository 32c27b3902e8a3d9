"""Monte Carlo CFR, and grading a policy by play."""
