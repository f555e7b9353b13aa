"""`rocm_ci upload`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rocm_ci import console
from rocm_ci.cli.options import Place, dry_run_option, json_option, place_options, print_json
from rocm_ci.cli.storage_options import endpoint_option, layout_option, require_option
from rocm_ci.errors import ExitCode

if TYPE_CHECKING:
    from rocm_ci.storage.upload import Published


@click.command("upload")
@click.argument("sources", nargs=-1, metavar="[RUN | FOLDER | WHEEL...]")
@click.option("--to", "address", metavar="s3://BUCKET/PREFIX", help="Where to send it.")
@layout_option
@require_option
@endpoint_option
@json_option
@dry_run_option
@place_options
def command(
    place: Place, sources: tuple[str, ...], as_json: bool, dry_run: bool, **flags: Any
) -> int:
    """Send a run (by default the latest), a benchmark result or wheels to S3.

    Prints the address of the upload. Repeating an upload that was cut short completes it.

    \b
    Examples:
      rocm_ci upload latest --to s3://ci/runs/main
      rocm_ci upload dist --to s3://ci/wheels/main
      rocm_ci upload latest --layout amd
    """
    from rocm_ci.storage import client, layouts, payload, upload

    workspace = place.open(storage=flags)
    settings = workspace.settings.storage
    root = layouts.root(settings)
    # The credentials are looked up first, so that the files are searched for them too.
    service = None if dry_run else client.Service(settings)
    with tempfile.TemporaryDirectory(prefix="rocm_ci-") as scratch:
        content = payload.collect(sources or ["latest"], workspace.state, Path(scratch))
        destination = layouts.arrange(content, root, settings)
        for name, reason in content.left_out.items():
            console.warn(f"leaving out {name}: {reason}")
        for name in content.masked:
            console.warn(f"{name} holds a secret, which is masked in the upload")
        published = None
        if service:
            with service.connect(destination.folder) as store:
                published = upload.publish(store, content, destination)

    index, folder = content.index, destination.folder
    if published:
        _summarise(published, len(index.files), str(folder))
    if as_json:
        print_json(
            {
                "address": str(folder),
                "kind": index.kind,
                "files": index.files,
                "bytes": index.size,
                "masked": content.masked,
                "left_out": content.left_out,
                "dry_run": dry_run,
                "sent": published.sent if published else 0,
                "complete": bool(published and not published.awaiting),
                "awaiting": published.awaiting if published else [],
                "latest": str(published.latest) if published and published.latest else None,
            }
        )
    elif dry_run:
        for name in index.files:
            console.out(f"upload {folder / name}")
        console.out(f"mark {folder} complete with _SUCCESS")
        if destination.latest:
            console.out(f"point {destination.latest} at it, unless that names a newer set")
    else:
        console.out(str(folder))
    return ExitCode.OK


def _summarise(published: "Published", total: int, folder: str) -> None:
    there = f"; {total - published.sent:,} already there" if published.sent < total else ""
    console.say(f"Sent {console.plural(published.sent, 'file')}{there}.")
    if published.awaiting:
        console.say(f"The set is complete once another job adds {', '.join(published.awaiting)}.")
    elif published.latest and str(published.latest) != folder:
        console.say(f"LATEST stays at the newer {published.latest}.")
