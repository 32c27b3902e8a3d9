"""The table at which a person plays a saved policy."""
