"""An array's design: the bead addresses of each probe, and what the QC needs to know about it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from methcensus.core.dtypes import Bools, Ints
from methcensus.preprocessing.arrays import ArrayType

NO_ADDRESS = -1
# The SNPs of the 450K array, for which the limits on identity and contamination were set. MSA has thousands more.
GENOTYPING_SNPS = b"""
    rs133860 rs213028 rs264581 rs348937 rs472920 rs654498 rs715359 rs739259 rs798149 rs845016 rs877309 rs939290
    rs951295 rs966367 rs1019916 rs1040870 rs1414097 rs1416770 rs1467387 rs1484127 rs1495031 rs1510189 rs1510480
    rs1520670 rs1941955 rs1945975 rs2032088 rs2125573 rs2208123 rs2235751 rs2385226 rs2468330 rs2521373 rs2804694
    rs2857639 rs2959823 rs3818562 rs3936238 rs4331560 rs4742386 rs5926356 rs5931272 rs5936512 rs5987737 rs6426327
    rs6471533 rs6546473 rs6626309 rs6982811 rs6991394 rs7660805 rs7746156 rs9292570 rs9363764 rs9839873 rs10033147
    rs10457834 rs10774834 rs10796216 rs10846239 rs10882854 rs10936224 rs11034952 rs11249206 rs13369115
""".split()
MAX_PANEL_ROWS = 100


@dataclass(frozen=True, eq=False)
class Manifest:
    """Its rows are the type I probes, then the type II probes. A type I probe has two beads and one colour. A type II
    probe has one bead, whose green signal is methylated and whose red signal is unmethylated.
    """

    array: ArrayType
    source: str  # its name in messages
    probes: NDArray[np.bytes_]  # distinct IDs without replicate suffixes or controls, in the file's order
    probe_indices: Ints  # of each row in `probes`; len(probes) for a control
    type_i_addresses: Ints  # (methylated, unmethylated) × type I probes
    type_ii_addresses: Ints
    is_red: Bools  # of the type I probes
    extends_c: Bools  # of the type I probes: whether the base that is added pairs with an unconverted C
    extends_t: Bools
    is_cpg: Bools  # of all rows, as are the next three
    is_snp: Bools
    is_on_x: Bools
    is_on_y: Bools
    control_addresses: Ints
    control_types: NDArray[np.str_]  # in upper case

    @property
    def type_i_count(self) -> int:
        return len(self.is_red)

    @cached_property
    def has_replicates(self) -> bool:
        return bool(np.count_nonzero(~self.is_control) > len(self.probes))

    @cached_property
    def is_control(self) -> Bools:
        return self.probe_indices == len(self.probes)

    @cached_property
    def is_genotyping(self) -> Bools:
        """The rows from which identity and contamination are measured."""
        is_selected = self.is_snp & self.array.is_human
        if np.count_nonzero(is_selected) > MAX_PANEL_ROWS:
            is_selected[is_selected] = np.isin(self.probes[self.probe_indices[is_selected]], GENOTYPING_SNPS)
        return is_selected
