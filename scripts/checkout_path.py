"""Print a PYTHONPATH under which this checkout runs without being installed.

tcfr finds its games and methods through entry points, so those are written to a cache folder.
"""

import os
import tomllib
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    text = (ROOT / "pyproject.toml").read_text()
    project = tomllib.loads(text)["project"]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "tcfr" / f"checkout-{zlib.crc32(text.encode()):x}"
    metadata = folder / f"tcfr-{project['version']}.dist-info"
    entry_points = "".join(
        f"[{group}]\n" + "".join(f"{name} = {place}\n" for name, place in entries.items())
        for group, entries in project["entry-points"].items()
    )
    about = f"Metadata-Version: 2.1\nName: tcfr\nVersion: {project['version']}\n"
    metadata.mkdir(parents=True, exist_ok=True)
    for name, content in (("METADATA", about), ("entry_points.txt", entry_points)):
        own = metadata / f"{name}.{os.getpid()}"  # a job's processes may all start at once
        own.write_text(content)
        own.replace(metadata / name)
    print(os.pathsep.join(map(str, (ROOT, ROOT / "games", ROOT / "abstraction", folder))))


if __name__ == "__main__":
    main()
