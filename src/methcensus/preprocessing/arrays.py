"""The array types, and the published files that make up each one's manifest. Nothing heavy is imported here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ArrayType:
    label: str
    address_counts: tuple[tuple[int, int], ...]  # inclusive ranges of the number of bead addresses in an IDAT file
    file_stem: str  # of its published files
    control_file: str
    assembly: str | None = "hg38"  # of the chromosomes that give the sex; None if the species varies
    min_detection_rate: float = 0.85  # good human blood has 0.98 or more
    # Whether `control_file` is another array's. Its negative and normalisation controls then apply, but the addresses
    # of its conversion controls may hold other probes.
    borrows_controls: bool = False
    has_gct: bool = True  # whether the GCT score of conversion applies

    @property
    def is_human(self) -> bool:
        return self.assembly == "hg38"

    @property
    def file_names(self) -> dict[str, str]:
        """By their content. The rows of `chromosomes` and `extensions` follow those of `probes`."""
        names = {"probes": f"{self.file_stem}.ordering.tsv.gz"}
        if self.has_gct:
            names["extensions"] = f"{self.file_stem}.typeI_ext.tsv.gz"
        if self.assembly:
            names["chromosomes"] = f"{self.file_stem}.{self.assembly}.coord.tsv.gz"
        return names | {"controls": self.control_file}


_CONTROLS = "manifest-{}_control-probes.csv.gz".format
ARRAY_TYPES = {
    "27k": ArrayType("27K", ((55_200, 55_400),), "HM27", "HM27.controls.rda", has_gct=False),
    "450k": ArrayType("450K", ((622_000, 623_000),), "HM450", _CONTROLS("450k")),
    "epic": ArrayType("EPIC", ((1_032_000, 1_033_000), (1_050_000, 1_053_000)), "EPIC", _CONTROLS("epic")),
    "epicv2": ArrayType("EPICv2", ((1_100_000, 1_108_000),), "EPICv2", _CONTROLS("epicv2")),
    "msa": ArrayType("MSA", ((384_400, 384_600),), "MSA", _CONTROLS("msa48")),
    # No table of control types is published for these two. Most of their control addresses are in EPIC's.
    "mouse": ArrayType("mouse", ((315_000, 362_000),), "MM285", _CONTROLS("epic"), "mm10", borrows_controls=True),
    # Each species lacks the targets of some probes: good polar bear samples have detection rates of 0.81 to 0.84.
    "mammal40": ArrayType(
        "Mammal40", ((41_000, 41_100),), "Mammal40", _CONTROLS("epic"), None, 0.6, borrows_controls=True
    ),
}
CUSTOM_ARRAY = ArrayType("custom", (), "", "")  # one that is known only by the user's manifest
MANIFEST_CITATION = "Zhou, Laird and Shen 2016, doi:10.1093/nar/gkw967"
MANIFEST_SUFFIX = "-manifest"  # after an array's name, for `methcensus references fetch`


def parse_array_name(text: str) -> str:
    """Also takes the names of the published files, such as HM450, and ignores case and punctuation."""
    key = "".join(filter(str.isalnum, text.lower()))
    for name, array in ARRAY_TYPES.items():
        if key in (name, array.file_stem.lower()):
            return name
    raise ValueError(f"'{text}' is not one of {', '.join(ARRAY_TYPES)}")


def find_manifest_array(name: str) -> ArrayType | None:
    """The array whose manifest has this name, such as epic-manifest."""
    return (
        ARRAY_TYPES.get(name.lower().removesuffix(MANIFEST_SUFFIX)) if name.lower().endswith(MANIFEST_SUFFIX) else None
    )


def find_array_name(address_count: int) -> str | None:
    for name, array in ARRAY_TYPES.items():
        if any(low <= address_count <= high for low, high in array.address_counts):
            return name
    return None
