"""`python -m tcfr`."""

from tcfr.cli.main import main

main()
