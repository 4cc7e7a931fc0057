"""Simulated arrays: a manifest in the published layout, and IDAT files of known levels."""

import gzip
import struct
from dataclasses import dataclass

import numpy as np
import pandas as pd

from methcensus.preprocessing.arrays import ARRAY_TYPES
from methcensus.preprocessing.manifest import GENOTYPING_SNPS

SNP_COUNT, SEX_PROBE_COUNT = 60, 20
TYPE_I_PROPORTION = 0.28
CONTROL_COUNTS = {"NEGATIVE": 400, "NORM_A": 30, "NORM_T": 30, "NORM_C": 30, "NORM_G": 30, "BISULFITE CONVERSION II": 4}
BACKGROUND_MEAN, BACKGROUND_SD, SIGNAL_MEDIAN, RED_GAIN = 300, 60, 9000, 1.4
SUFFIXED_ARRAYS = ("epicv2", "msa", "mouse")


def encode_idat(addresses, means, barcode="200000000001", position="R01C01"):
    """The fields are stored in another order than that of their table, as a scanner stores them."""

    def encode_string(text):
        length = len(text)
        return (bytes([length]) if length < 128 else bytes([length & 127 | 128, length >> 7])) + text.encode()

    fields = {
        1000: struct.pack("<i", len(addresses)),
        102: np.asarray(addresses, "<i4").tobytes(),
        103: bytes(2 * len(addresses)),
        104: np.asarray(means, "<u2").tobytes(),
        107: bytes([12]) * len(addresses),
        200: struct.pack("<i", len(addresses)) + np.asarray(addresses, "<i4").tobytes(),
        400: bytes(4),
        402: encode_string(barcode),
        403: encode_string("BeadChip 8x5"),
        404: encode_string(position),
        300: bytes(4),
        401: encode_string(""),
        **{code: encode_string("") for code in range(405, 411)},
        510: encode_string(""),
    }
    offsets, offset = {}, 16 + 10 * len(fields)
    for code, content in fields.items():
        offsets[code], offset = offset, offset + len(content)
    table = b"".join(struct.pack("<Hq", code, offsets[code]) for code in sorted(fields))
    return struct.pack("<4sqi", b"IDAT", 3, len(fields)) + table + b"".join(fields.values())


@dataclass(frozen=True)
class SimulatedArray:
    name: str
    rows: pd.DataFrame  # Probe_ID, M, U, col, CpG_chrm, ext, and `probe`, the ID without its suffix
    controls: pd.DataFrame
    addresses: np.ndarray  # of its files, ascending; some belong to no probe

    @classmethod
    def create(cls, name, probes, address_count=None, seed=0):
        """`probes` are CpG IDs. SNP, X and Y probes are added. By default, the files have the array's real size."""
        rng = np.random.default_rng(seed)
        sex_probes = [f"cg98{number:06d}" for number in range(2 * SEX_PROBE_COUNT)]
        replicates = list(probes[:10]) if name in SUFFIXED_ARRAYS else []
        ids = [*probes, *sex_probes, *map(bytes.decode, GENOTYPING_SNPS[:SNP_COUNT]), *replicates]
        rows = pd.DataFrame({"probe": ids, "CpG_chrm": "chr1"})
        rows.loc[len(probes) : len(probes) + len(sex_probes) - 1, "CpG_chrm"] = ["chrX", "chrY"] * SEX_PROBE_COUNT
        is_type_i = rng.random(len(rows)) < (1 if name == "27k" else TYPE_I_PROPORTION)
        rows["col"] = np.where(is_type_i, rng.choice(["G", "R", "R"], len(rows)), "2")
        rows["ext"] = np.where(rows["col"] == "R", rng.choice(["C", "T", "."], len(rows)), ".")
        suffixes = np.where(is_type_i, "_TC1", "_BC2") + np.where(rows["probe"].duplicated(), "2", "1")
        rows["Probe_ID"] = rows["probe"] + (suffixes if name in SUFFIXED_ARRAYS else "")
        control_types = [name for name, count in CONTROL_COUNTS.items() for _ in range(count)]
        boundaries = np.cumsum([len(rows), is_type_i.sum(), len(control_types)])
        address_count = max(address_count or ARRAY_TYPES[name].address_counts[-1][0] + 5, boundaries[-1])
        addresses = 10**6 + np.cumsum(rng.integers(1, 80, address_count))
        unmethylated, methylated, controls, _ = np.split(
            rng.choice(addresses, boundaries[-1], replace=False), boundaries
        )
        rows["U"], rows["M"] = unmethylated, pd.Series(methylated, np.flatnonzero(is_type_i), "Int64")
        return cls(name, rows, pd.DataFrame({"Address_ID": controls, "Control_Type": control_types}), addresses)

    def write_manifest(self, directory):
        """The files under their published names. Returns the paths by their content."""
        directory.mkdir(parents=True, exist_ok=True)
        addresses = self.controls["Address_ID"]
        control_rows = pd.DataFrame(
            {"Probe_ID": "ctl_" + addresses.astype(str), "U": addresses, "col": "2", "ext": "."}
        )
        rows = pd.concat([self.rows, control_rows])
        tables = {
            "probes": rows[["Probe_ID", "M", "U", "col"]],
            "chromosomes": rows[["CpG_chrm"]].assign(CpG_beg=1, strand="+", mapQ=60),
            "extensions": rows[["ext"]],
            "controls": self.controls,
        }
        paths = {content: directory / name for content, name in ARRAY_TYPES[self.name].file_names.items()}
        for content, path in paths.items():
            text = tables[content].to_csv(sep="," if content == "controls" else "\t", index=False, na_rep="NA")
            path.write_bytes(gzip.compress(text.encode(), 1, mtime=0))
        return paths

    def write_illumina_manifest(self, path):
        rows, is_type_ii = self.rows, self.rows["col"] == "2"
        table = pd.DataFrame(
            {
                "IlmnID": rows["Probe_ID"],
                "Name": rows["probe"],
                "AddressA_ID": rows["U"],
                "AddressB_ID": rows["M"],
                "Infinium_Design_Type": np.where(is_type_ii, "II", "I"),
                "Color_Channel": rows["col"].map({"G": "Grn", "R": "Red"}),
                "CHR": rows["CpG_chrm"].str.removeprefix("chr"),
                "MAPINFO": rows.index + 1,
                "AlleleA_ProbeSeq": "ACGT",
                "AlleleB_ProbeSeq": np.where(is_type_ii, "", "ACGT"),
            }
        )
        controls = self.controls.assign(colour="Red", name=[f"control {row}" for row in self.controls.index])
        heading = "Illumina, Inc.,,\n[Heading],,\nDescriptor File Name,simulated.bpm,\n[Assay],,\n"
        path.write_text(
            f"{heading}{table.to_csv(index=False)}[Controls],,\n{controls.to_csv(index=False, header=False)}"
        )
        return path

    def simulate_means(self, levels, person=0, is_male=False, contamination=0, unconverted=0, undetected=0, seed=0):
        """The green and red intensity at each address.

        `levels` is a Series by probe. `person` seeds the genotype. The other arguments are proportions: of another
        person's DNA, of cytosines that escaped conversion, and of probes without signal.
        """
        rng, rows = np.random.default_rng([person, seed]), self.rows
        betas = levels.reindex(rows["probe"]).fillna(0.5).to_numpy(copy=True)
        genotypes = [
            np.random.default_rng(each).choice([0.03, 0.5, 0.95], SNP_COUNT) for each in (person, person + 999)
        ]
        betas[rows["probe"].str.encode("ascii").isin(GENOTYPING_SNPS)] = np.average(
            genotypes, 0, [1 - contamination, contamination]
        )
        totals = SIGNAL_MEDIAN * rng.lognormal(0, 0.25, len(rows)) * (rng.random(len(rows)) >= undetected)
        totals *= rows["CpG_chrm"].map({"chr1": 1, "chrX": 0.7 if is_male else 1, "chrY": 0.7 * is_male}).to_numpy()
        green, red = np.zeros((2, len(self.addresses)))
        colours, extends_c = rows["col"].to_numpy(), rows["ext"].to_numpy() == "C"
        m_indices, u_indices = (np.searchsorted(self.addresses, rows[name].fillna(0).to_numpy(int)) for name in "MU")
        for colour, m_channel, u_channel in (("G", green, green), ("R", red, red), ("2", green, red)):
            is_selected = colours == colour
            m_channel[(u_indices if colour == "2" else m_indices)[is_selected]] = (totals * betas)[is_selected]
            u_channel[u_indices[is_selected]] = (totals * (1 - betas))[is_selected]
        green[u_indices[extends_c]] += unconverted * totals[extends_c]
        types, indices = self.controls["Control_Type"], np.searchsorted(self.addresses, self.controls["Address_ID"])
        is_conversion = (types == "BISULFITE CONVERSION II").to_numpy()
        green[indices] = SIGNAL_MEDIAN * (types.isin(["NORM_C", "NORM_G"]) + is_conversion * unconverted)
        red[indices] = SIGNAL_MEDIAN * (types.isin(["NORM_A", "NORM_T"]) + is_conversion * (1 - unconverted))
        backgrounds = rng.normal(BACKGROUND_MEAN, BACKGROUND_SD, (2, len(self.addresses)))
        return (
            (np.array([[1], [RED_GAIN]]) * (np.stack([green, red]) + backgrounds))
            .round()
            .clip(0, 65535)
            .astype(np.uint16)
        )

    def write_sample(self, prefix, levels, compress=False, **conditions):
        """Writes PREFIX_Grn.idat and PREFIX_Red.idat. `conditions` are those of `simulate_means`."""
        prefix.parent.mkdir(parents=True, exist_ok=True)
        barcode, _, position = prefix.name.rpartition("_")
        for colour, means in zip(("Grn", "Red"), self.simulate_means(levels, **conditions), strict=True):
            content = encode_idat(self.addresses, means, barcode, position)
            path = prefix.with_name(f"{prefix.name}_{colour}.idat{'.gz' if compress else ''}")
            path.write_bytes(gzip.compress(content, 1) if compress else content)


def simulate_levels(probe_count, seed=0):
    """Bimodal levels by probe, as in a real methylome."""
    levels = 0.02 + 0.96 * np.random.default_rng(seed).beta(0.3, 0.3, probe_count)
    return pd.Series(levels, [f"cg{number + 5 * 10**7:08d}" for number in range(probe_count)])
