"""The solver: variants, the iteration, best response and the driver that runs them."""
