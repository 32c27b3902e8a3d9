"""Solutions as tables, plots and views."""
