"""Each published reference agrees with known biology. A checksum cannot show that its levels mean what we assume.

A table whose original is not among the real data is tested if METHCENSUS_MIRROR names a directory that has it.
"""

import pytest

import methcensus
from methcensus.core.catalogue import CATALOGUE, find_natural_groups
from methcensus.formats.io.download import resolve_table_path
from methcensus.formats.results.reference import read_reference
from published_tables import link_originals, require_originals
from support import get_real_data, read_table

# What whole blood mostly consists of, by each array reference's name for it.
GRANULOCYTES = {
    **dict.fromkeys(["blood", "blood-in-tissue"], ("Neutro",)),
    **dict.fromkeys(["blood-12-epic", "blood-12-450k", "blood-idol-epic", "blood-idol-450k", "immune"], ("Neu",)),
    "blood-unilife": ("aNeu", "Gran"),
    **dict.fromkeys(["blood-reinius", "cord-blood"], ("Gran",)),
    **{f"cord-blood-{study}": ("GR",) for study in ("bakulski", "degoede", "gervin", "lin")},
    "blood-biolearn": ("neutrophil",),
    "tissues": ("Neutrophils_EPIC",),
}
TISSUES = {"Liver_STL011": "Liver-Hep", "Pancreas_STL002": "Pancreas-Acinar"}
ATLASES, BRAINS, PLACENTAS, SALIVAS = (
    [entry.name for entry in CATALOGUE if entry.name.startswith(prefix)]
    for prefix in ("uxm", "brain", "placenta", "saliva")
)
LEVEL_ATLASES = ("tissues-nanomix", "tissues-celfie")
# Entrez IDs of genes that are expressed in endothelium, fibroblasts, myeloid cells, T cells and basal epithelium.
CLDN5, COL3A1, TYROBP, CD3D, KRT5 = "7122", "1281", "7305", "915", "3852"
MARKER_GENES = {
    "episcore-bladder": {CLDN5: "EC", COL3A1: "Fib", TYROBP: "IC"},
    "episcore-brain": {CLDN5: "Endo"},
    "episcore-breast": {CLDN5: "EC", COL3A1: "Fib", TYROBP: "MP", CD3D: "Lym", KRT5: "Basal"},
    "episcore-colon": {CLDN5: "EC", COL3A1: "Stromal", TYROBP: "Mye"},
    "episcore-oesophagus": {CLDN5: "EC", COL3A1: "Fib"},
    "episcore-heart": {CLDN5: "EC", COL3A1: "FB"},
    "episcore-liver": {CLDN5: "EC", TYROBP: "Kup"},
    "episcore-lung": {CLDN5: "Endo", COL3A1: "Stromal", CD3D: "Lym"},
    "episcore-olfactory": {COL3A1: "Fib", TYROBP: "Macro", CD3D: "Tcell", KRT5: "Basal"},
    "episcore-pancreas": {CLDN5: "EC", COL3A1: "Stellate", TYROBP: "IC"},
    "episcore-pancreas-9": {CLDN5: "endothelial", COL3A1: "Stellate", TYROBP: "IC"},
    "episcore-prostate": {CLDN5: "EC", TYROBP: "Leu", KRT5: "BE"},
    "episcore-skin": {COL3A1: "Fib", TYROBP: "Macro", CD3D: "Tcell"},
}


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    """A mirror of the originals that are available, and a cache."""
    return link_originals(tmp_path_factory.mktemp("mirror")), tmp_path_factory.mktemp("cache")


@pytest.fixture
def load(directories, monkeypatch):
    mirror, cache = directories
    monkeypatch.setenv("METHCENSUS_CACHE", str(cache))
    monkeypatch.setenv("METHCENSUS_MIRROR", str(mirror))
    monkeypatch.delenv("METHCENSUS_OFFLINE")

    def load_reference(name):
        require_originals(mirror, name)
        return methcensus.load_reference(name, accept_licence=True)

    return load_reference


def deconvolve_tissue(file_name, reference):
    """Each file has a dozen or more of each reference's probes."""
    path = get_real_data(f"truth/known_tissues/{file_name}.tsv.gz")
    result = methcensus.deconvolve(path, reference, "nnls", min_overlap=0)
    assert result.samples["correlation"].median() > (0.8 if file_name == "cortex" else 0.9)
    return result.fractions.mean()


def deconvolve_whole_blood(reference):
    return deconvolve_tissue("whole_blood_raw", reference)


def test_every_reference_is_covered():
    references = {entry.name for entry in CATALOGUE if entry.kind == "reference"}
    tested = {*GRANULOCYTES, *ATLASES, *BRAINS, *PLACENTAS, *SALIVAS, *MARKER_GENES, *LEVEL_ATLASES}
    assert references == {*tested, "epithelial", "breast", "episcore-kidney"}


@pytest.mark.parametrize("name", GRANULOCYTES)
def test_whole_blood_is_about_half_granulocytes(load, name):
    assert 0.4 < deconvolve_whole_blood(load(name))[list(GRANULOCYTES[name])].sum() < 0.75


@pytest.mark.parametrize("name", ["epithelial", "breast"])
def test_whole_blood_is_immune_cells(load, name):
    assert deconvolve_whole_blood(load(name))["IC"] > 0.85


@pytest.mark.parametrize("name", ATLASES)
def test_an_atlas_marker_is_unmethylated_in_its_own_cell_type(load, name):
    atlas = load(name).reset_index()  # the largest atlases list one region twice
    proportions = atlas.select_dtypes(float)
    assert set(atlas["direction"]) == {"U"}
    highest = proportions.dropna().idxmax(axis=1)
    assert (highest == atlas["target"][highest.index]).mean() > 0.9


@pytest.mark.parametrize("name", [name for name in ATLASES if "hg19" in name])
def test_tissues_are_mostly_their_parenchyma(load, name):
    load(name)
    result = methcensus.deconvolve([get_real_data(f"reads/uxm/{tissue}.pat.gz") for tissue in TISSUES], name, "uxm")
    assert result.fractions.idxmax(axis=1).to_dict() == TISSUES


@pytest.mark.parametrize("name", BRAINS)
def test_cortex_is_about_a_quarter_neurons(load, name):
    load(name)
    fractions = deconvolve_tissue("cortex", name)
    assert fractions.sum() == pytest.approx(1)
    assert 0.1 < fractions.filter(regex="^(NeuNPos|SATB2Pos|Neuronal|GABA|GLU)").sum() < 0.4


@pytest.mark.parametrize("name", [entry.name for entry in CATALOGUE if entry.kind == "reference"])
def test_a_grouping_names_every_cell_type(load, name):
    load(name)
    cell_types = read_reference(resolve_table_path(name, "reference")).cell_types
    assert find_natural_groups(cell_types) or len(cell_types) == 2 or name.startswith("brain-hibed")


def test_hibed_sums_are_its_first_layer(load):
    path, columns = get_real_data("truth/known_tissues/cortex.tsv.gz"), ["fraction", "low", "high"]
    coarse, fine = (methcensus.deconvolve(path, table, min_overlap=0) for table in (load("brain-hibed"), "brain-hibed"))
    expected = coarse.estimates.query("cell_type != 'unknown'")[columns].to_numpy()
    assert fine.sums[columns].to_numpy() == pytest.approx(expected)


def test_hibed_divides_each_type_of_its_first_layer(load):
    coarse, fine = deconvolve_tissue("cortex", load("brain-hibed")), deconvolve_tissue("cortex", "brain-hibed")
    assert fine[["Endothelial", "Stromal"]].sum() == pytest.approx(coarse["Endothelial and Stromal"])
    assert fine[["Astrocyte", "Microglial", "Oligodendrocyte"]].sum() == pytest.approx(coarse["Glial"])
    assert fine[["GABA", "GLU"]].sum() == pytest.approx(coarse["Neuronal"])
    assert fine["GLU"] > 2 * fine["GABA"]  # most cortical neurons are excitatory


@pytest.mark.parametrize("name", PLACENTAS)
def test_placenta_is_mostly_syncytiotrophoblast(load, name):
    assert deconvolve_tissue("placenta", load(name))["Syncytiotrophoblast"] > 0.55


@pytest.mark.parametrize("name", ["cord-blood", "cord-blood-bakulski", "cord-blood-degoede"])
def test_nucleated_red_cells_resemble_erythrocyte_progenitors(load, name):
    differences = load(name).sub(load("tissues")["Erythrocyte_progenitors"], axis=0).dropna()
    assert (differences**2).mean().idxmin() == "nRBC"


@pytest.mark.parametrize("name", SALIVAS)
def test_saliva_leukocytes_resemble_neutrophils(load, name):
    distances = load(name).sub(load("tissues")["Neutrophils_EPIC"], axis=0).dropna().abs()
    assert len(distances) > 5 and (distances["Leukocytes"] < distances["Epithelial cells"] - 0.4).all()


@pytest.mark.parametrize("name", MARKER_GENES)
def test_a_marker_gene_is_unmethylated_in_the_cell_type_that_expresses_it(load, name):
    reference = load(name)
    assert reference["weight"].min() > 0.4
    levels = reference.drop(columns=["weight", "probes"])
    for gene, cell_type in MARKER_GENES[name].items():
        assert levels.loc[gene, cell_type] == levels.loc[gene].min() < levels.loc[gene].max() - 0.4


def test_kidney_agrees_with_bladder_on_the_genes_of_shared_cell_types(load):
    kidney, bladder = (
        load(f"episcore-{name}")[["EC", "Epi", "Fib", "IC"]].idxmin(axis=1) for name in ("kidney", "bladder")
    )
    genes = kidney.index.intersection(bladder.index)
    assert len(genes) >= 3 and kidney[genes].equals(bladder[genes])


def test_the_probes_of_a_gene_are_at_its_promoter(load):
    """On hg19, CLDN5 spans chr22:19,510,547–19,515,068 and COL3A1 starts at chr2:189,839,099."""
    probes = load("episcore-heart")["probes"].str.split()
    positions = read_table(get_real_data("arrays/probes/hm450_hg19.tsv.gz"))
    for gene, contig, position in [(CLDN5, "chr22", 19_513_000), (COL3A1, "chr2", 189_839_099)]:
        assert set(positions.loc[probes[gene], "chrom"]) == {contig}
        assert (positions.loc[probes[gene], "pos"] - position).abs().max() < 3000


def test_nanomix_is_unmethylated_where_the_uxm_atlas_has_a_marker(load):
    uxm = load("uxm-u250-hg38-full")[["chrom", "start", "target"]]
    shared = load("tissues-nanomix").merge(uxm, on=["chrom", "start"])  # which also tests that both count from 0
    for target, cell_type in {"Liver-Hep": "hepatocyte", "Neuron": "neuron", "Blood-B": "B-cell"}.items():
        levels = shared[shared["target"] == target].select_dtypes(float)
        assert len(levels) > 20 and (levels.idxmin(axis=1) == cell_type).mean() > 0.9


def test_celfie_agrees_with_nanomix_where_their_regions_overlap(load):
    celfie = load("tissues-celfie")
    pairs = celfie.merge(load("tissues-nanomix"), on="chrom", suffixes=("", "_nanomix"))
    pairs = pairs[(pairs["start"] < pairs["end_nanomix"]) & (pairs["start_nanomix"] < pairs["end"])]
    for name, counterpart in {
        "neutrophil": "granulocyte",
        "small_intestine": "small_int_epithelial",
        "tcell": "T-cell",
    }.items():
        assert pairs[celfie.columns[3:22]].corrwith(pairs[counterpart]).idxmax() == name


@pytest.mark.parametrize("name", [entry.name for entry in CATALOGUE if entry.table_sha256])
def test_the_checksum_of_the_converted_table_is_current(name, load, directories):
    """Otherwise the table would be converted again on every use."""
    require_originals(directories[0], name)
    methcensus.fetch_references(name, accept_licence=True)
    assert methcensus.list_references(name).loc[name, "cached"] == "yes"
