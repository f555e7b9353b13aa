"""Settings for `rocm_ci build`."""

from rocm_ci.config.base import Section


class BuildSettings(Section, frozen=True):
    pass
