"""Settings for `rocm_ci upload` and `rocm_ci download`."""

from rocm_ci.config.base import Section


class StorageSettings(Section, frozen=True):
    pass
