"""Study a solved spot: results, reports, and new spots that are derived from it."""
