"""The options of `methcensus idat`, which every command that takes IDAT files shares."""

from dataclasses import dataclass, fields
from functools import partial

from methcensus.core.options import Options, declare_option
from methcensus.preprocessing.arrays import ARRAY_TYPES, parse_array_name

RECIPES = ("noob", "sesame", "raw")
DETECTION_P = 0.05
_declare_idat_option = partial(declare_option, group="IDAT files")


@dataclass(frozen=True, kw_only=True)
class IdatOptions(Options):
    recipe: str = _declare_idat_option("noob", "how intensities become betas", choices=RECIPES)
    detection_p: float = _declare_idat_option(
        DETECTION_P, "mask probes with a larger detection p-value; 1 masks none", limits=(0.0, 1.0), metavar="P"
    )
    array: str | None = _declare_idat_option(
        None, f"one of {', '.join(ARRAY_TYPES)} (default: detected)", convert=parse_array_name
    )
    manifest: str | None = _declare_idat_option(
        None, "the probes' bead addresses (default: the published manifest)", convert=str, metavar="FILE"
    )
    control_probes: str | None = _declare_idat_option(
        None, "the control probes' addresses and types (default: the published table)", convert=str, metavar="FILE"
    )

    def reject_idat_options(self) -> None:
        self.reject([option.name for option in fields(IdatOptions)], "without IDAT files")
