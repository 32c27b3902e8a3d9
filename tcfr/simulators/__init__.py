"""Games that are written as JAX functions: batching, checking and enumerating them."""
