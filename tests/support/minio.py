"""A real MinIO server on loopback."""

import contextlib
import os
import socket
import subprocess
import time
import urllib.request
from dataclasses import dataclass
from functools import cached_property

import boto3

from rocm_ci.bazel.conda import provision

ACCESS_KEY = "minio-test-user"
SECRET_KEY = "minio-test-password"


@dataclass
class Minio:
    url: str

    @property
    def env(self):
        """Points boto3 and the AWS CLI at this server, and at nothing else."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_SESSION_TOKEN": "",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }

    @cached_property
    def client(self):
        return boto3.client(
            "s3",
            endpoint_url=self.url,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            region_name="us-east-1",
            config=boto3.session.Config(proxies={}),
        )

    def new_bucket(self):
        name = f"bucket-{os.urandom(4).hex()}"
        self.client.create_bucket(Bucket=name)
        return name

    def keys(self, bucket):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def read(self, bucket, key):
        return self.client.get_object(Bucket=bucket, Key=key)["Body"].read()

    def write(self, bucket, key, content):
        self.client.put_object(Bucket=bucket, Key=key, Body=content)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def serving(folder):
    """Runs a server that keeps its data and its log in `folder`."""
    program = provision("minio", ["minio-server"]) / "bin/minio"
    address = f"127.0.0.1:{free_port()}"
    env = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    log = folder / "minio.log"
    with log.open("wb") as output:
        argv = [program, "server", "--quiet", "--address", address, folder / "data"]
        server = subprocess.Popen(argv, env=env, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while not _is_ready(f"http://{address}"):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield Minio(f"http://{address}")
    finally:
        server.kill()
        server.wait()


def _is_ready(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(f"{url}/minio/health/cluster", timeout=5):
            return True
    except OSError:
        return False
