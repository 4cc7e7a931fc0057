import pytest

from synthetic_reads import make_random_genome, write_fasta


@pytest.fixture
def genome(rng):
    return make_random_genome(rng, {"chr1": 3000, "chr2": 300})


@pytest.fixture
def fasta(genome, tmp_path):
    return write_fasta(tmp_path / "genome.fa", genome)
