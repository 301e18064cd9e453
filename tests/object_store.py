"""A mock of S3 on the loopback interface: `from object_store import bucket`."""

import os
import uuid

import pytest


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """The URL of an empty bucket, with an environment that leads to it and nowhere else."""
    mock = pytest.importorskip("moto.server")
    server = mock.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in list(os.environ):
        if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "ALLOW_HTTP": "true",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(tmp_path / "no-config"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "no-credentials"),
    }
    for name, setting in settings.items():
        monkeypatch.setenv(f"AWS_{name}", setting)
    import boto3

    name = uuid.uuid4().hex  # Polars keeps a client for each bucket
    client = boto3.Session().client("s3", endpoint_url=settings["ENDPOINT_URL"])
    client.create_bucket(Bucket=name)
    yield f"s3://{name}"
    server.stop()
