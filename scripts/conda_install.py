"""conda_install.py FOLDER SPEC...: unpacks conda-forge packages, without dependencies, into FOLDER/prefix."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(folder: Path, specs: list[str]) -> None:
    gateway = rattler.Gateway(cache_dir=folder / "index")
    records = []
    for spec in specs:
        found = await gateway.query(["conda-forge"], ["linux-64"], [spec], recursive=False)
        builds = [record for channel in found for record in channel]
        if not builds:
            sys.exit(f"conda-forge has no {spec}")
        records.append(max(builds, key=lambda record: (record.build_number, str(record.build))))
    await rattler.install(records, folder / "prefix", cache_dir=folder / "packages", show_progress=False)


asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
os._exit(0)  # The threads of rattler can crash an interpreter that is shutting down.
