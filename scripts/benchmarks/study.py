"""Reading a solved flop back: PioSOLVER's 3betpotFAST, whole and saved small.

The parts are:

  reading  `tcfr.load`, `result_at`, `tcfr show`, a click in the explorer, and small saves' sizes
  grading  the exact best response to a smaller flop whose rivers are all solved again
"""

import argparse
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from holdem_jobs import PIO, TCFR, options, process
from measuring import hardware, print_row, use_cores
from playwright.sync_api import sync_playwright

import tcfr
from tcfr.runs.folder import RunFolder
from tcfr.web.explorer import make_explorer
from tcfr.web.local import server_for
from tcfr_games.holdem import report, result_at

LINES = (
    "x",
    "x b",
    "x b c",
    "x b c / 7c",
    "x b c / 7c x",
    "x x / Ah x x / 3d",
    "x x / Ah x x / 3d b",
)
SIZES = {"bet": "66%", "raise": "a"}
SMALLER = {"name": "holdem", "board": "Ts9s8s", "pot": 100, "stack": 300}
SMALLER |= {"oop_range": "88+,AJs+,KQs,AQo+", "ip_range": "66-JJ,ATs+,KJs+,QJs,JTs,AQo"}
SMALLER |= {"flop": SIZES, "turn": SIZES, "river": SIZES}
# From a change of the URL to the frame that shows its node.
CLICK = """line => new Promise(done => {
  const [started, page] = [performance.now(), document.getElementById("page")];
  const drawn = () => done((performance.now() - started) / 1000);
  const look = () => page.ariaBusy === "false" && requestAnimationFrame(() => setTimeout(drawn));
  new MutationObserver(look).observe(page, { attributes: true });
  location.hash = `line=${line}`;
})"""


def seconds(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def clicks(run: Path) -> list[float]:
    server = server_for(make_explorer(run), 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{server.port}/")
        page.wait_for_selector("#grid")
        return [page.evaluate(CLICK, line) for line in LINES]


def reading(run: Path) -> None:
    # Not in this process: a child's peak memory starts from its parent's.
    process(TCFR, "solve", *options(PIO), "--target=0.3%", f"--out={run}")
    print_row(["Measure", "Figure"], heading=True)
    print_row(["tcfr.load, s", f"{seconds(partial(tcfr.load, run)):.3f}"])
    times = [seconds(partial(result_at, tcfr.load(run), line)) for line in LINES]
    print_row(["result_at, s", f"{min(times):.3f} to {max(times):.3f}"])
    taken, peak, _ = process(TCFR, "show", str(run), LINES[3])
    print_row(["tcfr show", f"{taken:.2f} s, {peak:.0f} MB"])
    print_row(["Each turn card, s", f"{seconds(partial(report, run, LINES[2])):.2f}"])
    print_row(["Clicks, s", ", ".join(f"{each:.2f}" for each in clicks(run))])
    whole = RunFolder(run).size()
    for save, line in (("no_rivers", LINES[5]), ("no_turns", LINES[3])):
        process(TCFR, "thin", str(run), "--save", save)
        size, again = RunFolder(run).size(), seconds(partial(result_at, tcfr.load(run), line))
        print_row([save, f"{size / 1e6:.2f} of {whole / 1e6:,.0f} MB; {again:.1f} s for {line}"])


def grading(run: Path) -> None:
    saved = tcfr.solve(SMALLER, target="0.3%", out=run, save="no_rivers").exploitability
    started, graded = time.perf_counter(), tcfr.evaluate(SMALLER, tcfr.load(run)).exploitability
    print(f"Saved {saved:.4f}, solved again {graded:.4f}, in {time.perf_counter() - started:.0f} s")


PARTS = {"reading": reading, "grading": grading}


def main() -> None:
    raw = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=raw)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()
    use_cores(arguments.cores)
    print(hardware())
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder))


if __name__ == "__main__":
    main()
