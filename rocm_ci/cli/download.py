"""`rocm_ci download`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rocm_ci import console
from rocm_ci.cli.options import (
    FOLDER,
    Place,
    dry_run_option,
    json_option,
    place_options,
    print_json,
)
from rocm_ci.cli.storage_options import endpoint_option, layout_option, require_option
from rocm_ci.errors import ExitCode

if TYPE_CHECKING:
    from rocm_ci.storage.index import Kind


@click.command("download")
@click.argument("address", required=False, metavar="[s3://BUCKET/PREFIX]")
@click.option(
    "--out", type=FOLDER, help="The folder to fill. [default: dist for wheels, else ./ID]"
)
@click.option(
    "--kind",
    type=click.Choice(["run", "benchmark", "comparison", "wheels"]),
    help="What to look for, where a prefix holds several kinds.",
)
@click.option(
    "--python-version",
    "wheel_python",
    metavar="X.Y",
    help="Take only the wheels for this Python, from the newest set that has them all.",
)
@require_option
@layout_option
@endpoint_option
@json_option
@dry_run_option
@place_options
def command(
    place: Place, out: Path | None, kind: "Kind | None", as_json: bool, dry_run: bool, **flags: Any
) -> int:
    """Fetch the upload at an address, or the latest below it, and verify it.

    Prints the folder. No local file is replaced or removed.

    \b
    Examples:
      rocm_ci download s3://ci/runs/main --out run
      rocm_ci download s3://ci/wheels/main --python-version 3.12
    """
    from rocm_ci.storage import client, fetch, layouts, wheel_files

    workspace = place.open(storage=flags)
    settings = workspace.settings.storage
    origin = layouts.origin(settings)
    if flags["wheel_python"] or flags["require"]:
        kind = kind or "wheels"
    with client.Service(settings).connect(origin) as store:
        chosen = fetch.choose(
            store, origin, kind, settings.wheel_python, layouts.required(settings)
        )
        index = chosen.index
        dist = workspace.settings.build.out or workspace.root / "dist"
        folder = Path(out or (dist if index.kind == "wheels" else index.name)).absolute()
        names = fetch.outdated(chosen, folder)
        fetch.check_room(chosen, folder, names)
        if not dry_run:
            fetch.download(store, chosen, folder, names, keep=True)
            console.say(f"Verified {console.plural(len(index.files), 'file')} of {chosen.folder}.")
    if rivals := wheel_files.rivals(folder, index.files):
        console.warn(f"{folder} also holds {', '.join(rivals)}; tests need one of each wheel")

    if as_json:
        print_json(
            {
                "address": str(chosen.folder),
                "kind": index.kind,
                "folder": folder,
                "files": index.files,
                "bytes": index.size,
                "dry_run": dry_run,
                "fetched": 0 if dry_run else len(names),
            }
        )
    elif dry_run:
        for name in names:
            console.out(f"download {chosen.folder / name} to {folder / name}")
    else:
        console.out(str(folder))
    return ExitCode.OK
