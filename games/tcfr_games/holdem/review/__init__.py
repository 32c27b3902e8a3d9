"""Review hands that were played: read their histories, and solve the spots."""
