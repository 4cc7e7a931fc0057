import pytest

from methcensus import InputError
from methcensus.formats.genome.genes import read_genes
from methcensus.formats.genome.regions import make_coordinate_columns
from support import get_real_data

GTF = """\
chr1\tx\tgene\t5001\t9000\t.\t+\t.\tgene_id "ENSG1.4"; gene_type "protein_coding"; gene_name "UP";
chr1\tx\texon\t5501\t9000\t.\t+\t.\tgene_id "ENSG1.4"; gene_type "protein_coding"; gene_name "UP";
chr1\tx\tgene\t7001\t8000\t.\t+\t.\tgene_id "ENSG3.1"; gene_type "lncRNA"; gene_name "RNA";
chr2\tx\tgene\t101\t3000\t.\t-\t.\tgene_id "ENSG2.1"; gene_biotype "protein_coding"; gene_name "DOWN";
"""
REFGENE = """\
585\tNM_2\tchr1\t+\t5500\t9000\t5600\t8000\t1\t5500,\t9000,\t0\tUP\tcmpl\tcmpl\t0,
585\tNM_1\tchr1\t+\t5000\t9000\t5600\t8000\t1\t5000,\t9000,\t0\tUP\tcmpl\tcmpl\t0,
585\tNR_1\tchr1\t+\t7000\t8000\t8000\t8000\t1\t7000,\t8000,\t0\tRNA\tunk\tunk\t-1,
585\tNM_3\tchr2\t-\t100\t3000\t200\t2000\t1\t100,\t3000,\t0\tDOWN\tcmpl\tcmpl\t0,
"""
FORMATS = {
    "gtf": GTF,
    "gff3": GTF.replace(' "', "=").replace('"; ', ";").replace('";', ""),
    "gtf without genes": GTF.replace("\tgene\t", "\texon\t"),
    "refgene": REFGENE,
    "refgene without bins": REFGENE.replace("585\t", ""),
    "gene bodies": "chr1\t5000\t9000\tUP\t0\t+\nchr2\t100\t3000\tDOWN\t0\t-\n",
    "single bases": "chr1\t5000\t5001\tUP\t0\t+\nchr2\t2999\t3000\tDOWN\t0\t-\n",
    "windows": "chr1\t4750\t5250\tUP\t0\t+\nchr2\t2750\t3250\tDOWN\t0\t-\n",
    "table": "Gene name;Chr;TSS;Strand\nUP;chr1;5001;1\nDOWN;chr2;3000;-1\n",
}


@pytest.mark.parametrize("file_format", FORMATS)
def test_every_format_gives_the_same_promoters(tmp_path, file_format):
    (tmp_path / "genes").write_text(FORMATS[file_format])
    promoters = read_genes(tmp_path / "genes").make_promoters(2000, 500)
    assert promoters.names == ["UP", "DOWN"]
    assert make_coordinate_columns(promoters) == {"chrom": ["chr1", "chr2"], "start": [3000, 2500], "end": [5500, 5000]}


def test_promoters_are_clipped_at_the_contig_start(tmp_path):
    (tmp_path / "genes").write_text(GTF)
    genes = read_genes(tmp_path / "genes", coding_only=False)
    assert genes.ids == ["ENSG1", "ENSG3", "ENSG2"]
    assert make_coordinate_columns(genes.make_promoters(6000, 6000))["start"] == [0, 1000, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("chr1\t5\t9\tA\n", "needs a strand"),
        ("chr1\t5\t9\tA\t0\t.\n", "strand must be"),
        (GTF + "chr1\tx\tgene\t12", "line 5"),
        (GTF.replace("protein_coding", "miRNA"), "no protein-coding genes"),
    ],
)
def test_invalid_files_raise_input_error(tmp_path, text, message):
    (tmp_path / "genes").write_text(text)
    with pytest.raises(InputError, match=message):
        read_genes(tmp_path / "genes")


def test_real_annotations_give_the_expected_promoters():
    genes = read_genes(get_real_data("enhancer-promoter/links/gencode_hg19_excerpt.gtf.gz"))
    assert (len(genes), genes.dropped["not_protein_coding"]) == (11, 58)
    actual = make_coordinate_columns(
        promoters := read_genes(get_real_data("enhancer-promoter/links/tss500_chr22.bed.gz")).make_promoters(2000, 500)
    )
    assert actual["start"][promoters.names.index("TPTEP1")] == 16599910
    assert actual["start"][promoters.names.index("GAB4")] == 17007722
