"""Functions that format a line of each per-site format, with spaces for tabs."""


def format_bed9(position, strand, name, score):
    return f"chr1 {position} {position + 1} {name} {score} {strand} {position} {position + 1} 0,0,0"


# Each format's header, and its line for 0-based position p, strand s, and m methylated and u unmethylated calls.
BY_CYTOSINE = {
    "bismark": ("", lambda p, s, m, u: f"chr1 {p + 1} {p + 1} {100 * m / (m + u)} {m} {u}"),
    "bedgraph": ("track type=bedGraph\n", lambda p, s, m, u: f"chr1 {p} {p + 1} {100 * m // (m + u)} {m} {u}"),
    "bismark-report": ("", lambda p, s, m, u: f"chr1 {p + 1} {s} {m} {u} CG CGA\nchr1 {p + 3} + 1 9 CHH CTT"),
    "bismark-context": (
        "Bismark methylation extractor version v0.25.1\n",
        lambda p, s, m, u: "\n".join([f"r + chr1 {p + 1} Z"] * m + [f"r - chr1 {p + 1} z"] * u),
    ),
    "methylkit": (
        "chrBase\tchr\tbase\tstrand\tcoverage\tfreqC\tfreqT\n",
        lambda p, s, m, u: (
            f"chr1.{p + 1} chr1 {p + 1} {'FR'[s == '-']} {m + u} {100 * m / (m + u):6.2f} {100 * u / (m + u):6.2f}"
        ),
    ),
    "modkit": (
        "",
        lambda p, s, m, u: "\n".join(
            f"{format_bed9(p, s, code, m + u)} {m + u} {100 * count / (m + u):.2f} {count} {u} {m - count} 0 0 0 0"
            for code, count in (("h", m // 2), ("m", m - m // 2), ("21839", 0))
        ),
    ),
    "modbam2bed": (
        "",
        lambda p, s, m, u: (
            f"{format_bed9(p, s, '5mC', round(1000 * (m + u) / (m + u + 2)))} "
            f"{m + u + 2} {100 * m / (m + u):.2f} {u} {m} 2 0 0"
        ),
    ),
    "modbam2bed-short": (
        "",
        lambda p, s, m, u: f"{format_bed9(p, s, '5mC', 500)} {2 * (m + u)} {100 * m / (m + u):.2f}",
    ),
    "encode": ("", lambda p, s, m, u: f"{format_bed9(p, s, '.', m + u)} {m + u} {round(100 * m / (m + u))}"),
    "biscuit": ("", lambda p, s, m, u: f"chr1 {p} {p + 1} {m / (m + u):.3f} {m + u}"),
    "methratio": (
        "chr\tpos\tstrand\n",
        lambda p, s, m, u: f"chr1 {p + 1} {s} CG {m / (m + u):.3f} {m + u}.00 {m} {m + u} NA NA 0.1 0.9",
    ),
    "allc": ("", lambda p, s, m, u: f"1 {p + 1} {s} CGT {m} {m + u} 1\n1 {p + 3} + CAG 0 5 0"),
    "cgmap": ("", lambda p, s, m, u: f"chr1 {'CG'[s == '-']} {p + 1} CG CG {m / (m + u):.2f} {m} {m + u}"),
    "dnmtools": ("", lambda p, s, m, u: f"chr1 {p} {s} CpG {m / (m + u):g} {m + u}\nchr1 {p + 2} + CCG 0 7"),
    "astair": (
        "#CHROM\tSTART\n",
        lambda p, s, m, u: f"chr1 {p} {p + 1} {m / (m + u):.3f} {m} {u} {'CG'[s == '-']} T CGA CpG No 9",
    ),
    "rastair": ("#chr\tstart\n", lambda p, s, m, u: f"chr1 {p} {p + 1} . {m / (m + u):.2f} {s} {u} {m} 0 0 9 C/C"),
    "bismark-counts": ("", lambda p, s, m, u: f"chr1 {p + 1} {p + 1} {m} {u}"),
    "bismark-no-end": ("", lambda p, s, m, u: f"chr1 {p + 1} {100 * m / (m + u):g} {m} {u}"),
    "biscuit-context": (
        "",
        lambda p, s, m, u: f"chr1 {p} {p + 1} {'CG'[s == '-']} CG CG AACGT {m / (m + u):.3f} {m + u}",
    ),
    "methylkit-db": ("", lambda p, s, m, u: f"chr1 {p + 1} {p + 1} {s} {m + u} {m} {u}"),
    "modkit-short": (
        "",
        lambda p, s, m, u: "\n".join(
            f"{format_bed9(p, s, code, m + u)} {m + u} {100 * count / (m + u):.2f}"
            for code, count in (("h", m // 2), ("m", m - m // 2))
        ),
    ),
    "table": ("chrom pos strand total methylated\n", lambda p, s, m, u: f"chr1 {p + 1} {s} {m + u} {m}"),
}
# The line for the site at 0-based position p, with m methylated of n calls.
BY_SITE = {
    "beta2bed": lambda p, m, n: f"chr1 {p} {p + 2} {m} {n}",
    "bismark-merged": lambda p, m, n: f"chr1 {p + 1} {p + 2} {100 * m / n} {m} {n - m}",
    "bedgraph-merged": lambda p, m, n: f"chr1 {p} {p + 2} {100 * m // n} {m} {n - m}",
    "biscuit-merged": lambda p, m, n: f"chr1 {p} {p + 2} {m / n:.3f} {n} C:0.5:1,G:.:0",
    "pb-cpg": lambda p, m, n: f"chr1 {p} {p + 1} 50.0 Total {n} {m} {n - m} 50.0",
}
