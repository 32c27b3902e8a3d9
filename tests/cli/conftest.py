import signal
import sys

import pytest

from tcfr.cli.main import main


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `tcfr` in this process, in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tcfr", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    yield run
    signal.signal(signal.SIGTERM, handler)
