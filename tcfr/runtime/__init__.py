"""Devices, hosts, memory, compiling and sharding: what any method needs of JAX."""
