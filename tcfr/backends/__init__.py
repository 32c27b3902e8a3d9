"""The exact solver's driver, and the back ends that hold its tables and run its iterations."""
