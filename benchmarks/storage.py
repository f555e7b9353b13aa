"""Times `rocm_ci upload` and `download` against the AWS CLI, on a MinIO server on loopback.

Run it from the top of the repository: python benchmarks/storage.py
"""

import argparse
import asyncio
import contextlib
import filecmp
import itertools
import random
import sys
import tempfile
import threading
import zipfile
from functools import partial
from pathlib import Path

from timing import interleave, print_table, timed

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from rocm_ci.bazel.conda import provision
from tests.support.cli import COMMAND
from tests.support.minio import Minio, serving
from tests.support.stored_runs import make_run


def make_logs(folder: Path, count: int) -> Path:
    make_run(folder, logs=0)
    for number in range(count):
        lines = (f"[       OK ] LaxTest.testOp{number}_{line}\n" for line in range(250))
        (folder / f"logs/{number}.log").write_text("".join(lines))
    return folder


def make_wheels(folder: Path, megabytes: int) -> Path:
    """A large wheel and a small one, as a PJRT library and its plugin are."""
    folder.mkdir()
    generator = random.Random(0)
    for name, size in (("pjrt", megabytes), ("plugin", max(1, megabytes // 25))):
        path = folder / f"jax_rocm7_{name}-1.0-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel, wheel.open("library.so", "w") as library:
            library.writelines(generator.randbytes(1 << 20) for _ in range(size))
    return folder


def distant(minio: Minio, seconds: float) -> Minio:
    """The same server behind a relay on loopback that holds back the start of each answer."""

    async def copy(reader, writer, before):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while chunk := await reader.read(1 << 20):
                await before()
                writer.write(chunk)
                await writer.drain()

    async def relay(reader, writer):
        answers, requests = await asyncio.open_connection(*minio.url[7:].split(":"), limit=1 << 20)
        asked = asyncio.Event()

        async def ask():
            asked.set()

        async def answer():
            if asked.is_set():
                asked.clear()
                await asyncio.sleep(seconds)

        await asyncio.gather(copy(reader, requests, ask), copy(answers, writer, answer))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0, limit=1 << 20))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return Minio(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")


def compare(label, source, aws, minio, rounds):
    """Yields a row each for a first upload, a repeated upload and a download."""
    bucket, numbers, addresses = minio.new_bucket(), itertools.count(), {}

    def run(*argv):
        timing = timed(argv, cwd=source.parent, env=minio.env)
        assert timing.code == 0, timing.output
        return timing

    def upload(tool, again):
        if not again:
            addresses[tool] = f"s3://{bucket}/{next(numbers)}"
        if tool == "rocm_ci":
            return run(*COMMAND, "upload", source, "--to", addresses[tool])
        verb = ["sync"] if again else ["cp", "--recursive"]
        return run(aws, "s3", *verb, "--only-show-errors", source, addresses[tool])

    def download(tool):
        with tempfile.TemporaryDirectory(dir=source.parent) as out:
            if tool == "rocm_ci":
                timing = run(*COMMAND, "download", addresses[tool], "--out", out)
            else:
                timing = run(aws, "s3", "sync", "--only-show-errors", addresses[tool], out)
            for path in filter(Path.is_file, source.rglob("*")):
                assert filecmp.cmp(path, out / path.relative_to(source), shallow=False), path
        return timing

    for step, peer, action in (
        ("upload", "cp --recursive", partial(upload, again=False)),
        ("repeat the upload", "sync", partial(upload, again=True)),
        ("download", "sync", download),
    ):
        contenders = {tool: partial(action, tool) for tool in ("rocm_ci", "aws")}
        ours, theirs = interleave(contenders, rounds).values()
        times = [f"{t.seconds:.2f} ({t.cpu_seconds:.2f})" for t in (ours, theirs)]
        yield [label, step, f"s3 {peer}", *times, f"{theirs.seconds / ours.seconds:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=1000, help="log files in the run")
    parser.add_argument("--megabytes", type=int, default=150, help="size of the large wheel")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--latency", type=float, metavar="MS", help="delay each answer so long")
    parser.add_argument("--aws", help="the AWS CLI [default: version 2, from conda-forge]")
    args = parser.parse_args()
    aws = args.aws or provision("awscli", ["awscli>=2"]) / "bin/aws"
    with tempfile.TemporaryDirectory() as name, serving(Path(name)) as near:
        minio = distant(near, args.latency / 1000) if args.latency else near
        print(timed([aws, "--version"], env=minio.env).output)
        sources = {
            f"run, {args.logs:,} logs": make_logs(Path(name, "run"), args.logs),
            f"wheels, {args.megabytes} MiB": make_wheels(Path(name, "dist"), args.megabytes),
        }
        rows = [
            row
            for label, source in sources.items()
            for row in compare(label, source, aws, minio, args.rounds)
        ]
    print_table(["Data", "Step", "Peer", "rocm_ci, s (CPU)", "AWS CLI, s (CPU)", "Speed-up"], rows)


if __name__ == "__main__":
    main()
