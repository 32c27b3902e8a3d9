"""The JAX programs of `tcfr.cfr` as a back end. It serves every game, rule and device."""
