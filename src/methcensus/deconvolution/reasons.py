"""The templates of the reasons for the status `doubtful` that a phenotype can cause, as a technical fault can."""

import re
from functools import cache

_SHIFTED = "markers at which all cell types agree are shifted"
_WEAKENED = "the markers of every cell type are weakened"
_REPORTED = "about {:.0%} of it is like no cell type of the reference: "

SHIFTED = f"it may have foreign DNA, failed probes or effects of a disease: {_SHIFTED} by up to {{:.2f}}"
WEAKENED = f"it may have foreign DNA: {_WEAKENED} by {{:.0%}}"
EXPANDED = f"{WEAKENED}, unless its range is wider"
REPORTED_SHIFTED, REPORTED_WEAKENED = _REPORTED + _SHIFTED, _REPORTED + _WEAKENED
UNEXPLAINED = "its residuals are large ({:.2f}), and the reference cannot show whether that is from foreign DNA"
POOR_FIT = "the fit is poor ({}); the reference may not suit it"
UNCERTAIN = "the data leave a fraction uncertain by ±{:.0%}"

FIT_TEMPLATES = SHIFTED, WEAKENED, EXPANDED, REPORTED_SHIFTED, REPORTED_WEAKENED, UNEXPLAINED, POOR_FIT, UNCERTAIN


def matches_template(reason: str, *templates: str) -> bool:
    """False if `reason` has a further reason appended, such as that of the sample's array."""
    return any(_compile_template(template).fullmatch(reason) for template in templates)


@cache
def _compile_template(template: str) -> re.Pattern[str]:
    return re.compile("[^;]+".join(map(re.escape, re.split(r"\{.*?\}", template))))
