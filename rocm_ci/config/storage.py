"""Settings for `rocm_ci upload` and `rocm_ci download`."""

from typing import Annotated, Literal

from msgspec import Meta

from rocm_ci.config.base import Section, also


class StorageSettings(Section, frozen=True):
    #: `s3://BUCKET/PREFIX`: where `upload` sends and `download` looks.
    address: str = ""
    layout: Literal["plain", "amd"] = "plain"
    #: An S3-compatible service; by default what AWS_ENDPOINT_URL or the AWS profile says.
    endpoint_url: str = ""
    #: File name patterns. A set of wheels counts only when it has a match for each.
    require: tuple[str, ...] = ()
    #: Download only the wheels for this Python version, such as `3.12` or `3.14t`.
    wheel_python: Annotated[str, also("JAXCI_HERMETIC_PYTHON_VERSION")] = ""
    #: Requests at once. A run's many small logs wait for round trips, not for bandwidth.
    connections: Annotated[int, Meta(ge=1, le=128)] = 32
    #: Seconds to wait for a connection, and for the service's first answer.
    answer_timeout: Annotated[float, Meta(gt=0, le=3600)] = 3
