"""Settings for remote execution."""

from rocm_ci.config.base import Section


class RemoteSettings(Section, frozen=True):
    pass
