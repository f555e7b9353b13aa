"""Settings for `rocm_ci bench` and `rocm_ci compare`."""

from rocm_ci.config.base import Section


class BenchSettings(Section, frozen=True):
    pass
