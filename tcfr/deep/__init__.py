"""Deep CFR: networks in the place of tables."""
