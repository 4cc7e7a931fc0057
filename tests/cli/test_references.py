"""Every test uses a mirror on localhost, so none connects to GitHub."""

import gzip
import hashlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata

from methcensus import InputError
from methcensus.api.references import list_references, load_reference
from methcensus.cli.references import main
from methcensus.core import catalogue
from methcensus.core.catalogue import CATALOGUE, Repository, find_published_table
from methcensus.formats.io.download import resolve_table_path
from support import ROOT, get_real_data, limit_file_size, read_table, simulate_betas


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        content = self.server.files.get(self.path[1:])
        if len(self.server.requested_paths) <= self.server.failure_count:
            self.send_error(503)
            return
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", len(content or b""))
        self.end_headers()
        self.wfile.write((content or b"")[: self.server.max_body_bytes])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mirror(tmp_path_factory, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.files, server.requested_paths, server.max_body_bytes = {}, [], None
        server.failure_count = 0
        monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
        server.cache = tmp_path_factory.mktemp("cache")
        monkeypatch.setenv("METHCENSUS_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("METHCENSUS_CACHE", str(server.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("METHCENSUS_OFFLINE", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def toy(mirror, rng, tmp_path_factory, monkeypatch):
    """A generated reference, published as `toy` and, for research only, as `restricted`."""
    reference = simulate_betas(rng)[1].rename_axis(None)
    reference.index = reference.index.astype(object)
    rdata.write_rda(path := tmp_path_factory.mktemp("authors") / "Toy.m.rda", {"Toy.m": reference})
    mirror.files[path.name], mirror.directory = path.read_bytes(), path.parent
    entry = replace(
        CATALOGUE[0], name="toy", path="data/Toy.m.rda", sha256=hashlib.sha256(path.read_bytes()).hexdigest()
    )
    restricted = replace(entry, name="restricted", repository=Repository("a/b", "0" * 40, "research only"))
    monkeypatch.setattr(catalogue, "CATALOGUE", [entry, restricted])
    return reference


def test_table_is_downloaded_once(toy, mirror):
    for name in ("toy", "TOY", "Toy.m"):
        np.testing.assert_array_equal(load_reference(name), toy)
    assert mirror.requested_paths == ["/Toy.m.rda"]
    assert {path.suffix for path in mirror.cache.iterdir()} == {".rda", ".tsv"}


def test_file_takes_precedence_over_a_name_but_directory_does_not(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("restricted").write_text("local file")
    Path("toy").mkdir()
    assert resolve_table_path("restricted", "reference") == Path("restricted")
    assert resolve_table_path("toy", "reference").suffix == ".tsv"


@pytest.mark.parametrize("expected_error", ["truncated", "checksum differs", "404"])
def test_failed_download_leaves_no_files_and_can_be_repeated(toy, mirror, assert_command_fails, expected_error):
    valid_files = dict(mirror.files)
    if expected_error == "truncated":
        mirror.max_body_bytes = 500
    else:
        mirror.files = {} if expected_error == "404" else {"Toy.m.rda": b"<html>Please log in</html>"}
    assert expected_error in assert_command_fails("references", "fetch", "toy")
    assert not list(mirror.cache.iterdir())
    mirror.files, mirror.max_body_bytes = valid_files, None
    assert load_reference("toy").shape == toy.shape


def test_download_is_retried_and_respects_the_umask(toy, mirror):
    mirror.failure_count, umask = 2, os.umask(0o022)
    try:
        np.testing.assert_array_equal(load_reference("toy"), toy)
    finally:
        os.umask(umask)
    assert [path.stat().st_mode & 0o777 for path in mirror.cache.iterdir()] == [0o644, 0o644]


@pytest.mark.parametrize("has_original", [True, False])
def test_truncated_cached_table_is_rebuilt(toy, mirror, monkeypatch, has_original):
    table = resolve_table_path("toy", "reference")
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:40]))
    monkeypatch.setenv("METHCENSUS_OFFLINE", "1")
    if not has_original:
        (mirror.cache / "Toy.m.rda").write_bytes(b"")
        with pytest.raises(InputError, match="no intact copy"):
            load_reference("toy")
        monkeypatch.delenv("METHCENSUS_OFFLINE")
    np.testing.assert_array_equal(load_reference("toy"), toy)


def test_write_error_names_the_cache_directory(toy, mirror, assert_command_fails):
    with limit_file_size(200):
        message = assert_command_fails("references", "fetch", "toy")
    assert f"cannot write to {mirror.cache}: File too large" in message


def test_research_licence_is_required_before_any_request(toy, mirror, run, assert_command_fails):
    assert "--accept-licence" in assert_command_fails("references", "fetch", "restricted")
    assert not mirror.requested_paths
    run("references", "fetch", "restricted", "--accept-licence")
    assert resolve_table_path("restricted", "reference").exists()


def test_prefetched_cache_works_offline(toy, mirror, run, tmp_path, monkeypatch):
    run("references", "fetch", "toy", "--cache", "prefetched", "--mirror", mirror.directory, "--prefix", "p")
    np.testing.assert_allclose(read_table("p.toy.tsv"), toy)
    assert json.loads(Path("p.qc.json").read_text())["tables"][0]["licence"] == "GPL-2"
    monkeypatch.setenv("METHCENSUS_OFFLINE", "1")
    with pytest.raises(InputError, match="references fetch toy"):
        resolve_table_path("toy", "reference")
    monkeypatch.setenv("METHCENSUS_CACHE", "prefetched")
    assert resolve_table_path("toy", "reference").read_bytes() == Path("p.toy.tsv").read_bytes()
    assert not mirror.requested_paths


def test_unwritable_cache_error_names_the_variable(toy, assert_command_fails, tmp_path):
    (tmp_path / "file").touch()
    assert "METHCENSUS_CACHE" in assert_command_fails("references", "fetch", "toy", "--cache", "file/cache")


def test_unknown_names_are_rejected(mirror):
    with pytest.raises(InputError, match="Did you mean blood"):
        resolve_table_path("blod", "reference")
    with pytest.raises(InputError, match="no published table of probes"):
        resolve_table_path("blood", "probes")
    assert not mirror.requested_paths


def test_list_has_every_table_with_its_licence_and_citation(capsys):
    assert main([]) == 0
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [line.split()[0] for line in lines] == list(list_references().index)
    for entry, line in zip(CATALOGUE, lines, strict=True):
        assert entry.citation in line and entry.repository.licence in line
        assert find_published_table(entry.name) is entry


def test_broken_pipe_is_ignored():
    read_end, pipe = os.pipe()
    os.close(read_end)
    command = [sys.executable, ROOT / "bin" / "methcensus", "references", "--quiet"]
    result = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    os.close(pipe)
    assert (result.returncode, result.stderr) == (0, b"")


def test_converted_tables_match_those_exported_by_r(mirror):
    mirror.files = {path.name: path.read_bytes() for path in get_real_data("arrays/originals").iterdir()}
    mirror.files |= {
        path.stem: gzip.decompress(path.read_bytes()) for path in get_real_data("reads/uxm").glob("Atlas*")
    }
    r_tables = [read_table(path) for path in get_real_data("arrays/references").iterdir()]
    r_tables += [read_table(get_real_data(f"truth/known_tissues/{n}_reference.tsv.gz")) for n in ("cortex", "placenta")]
    compared_count = 0
    for entry in CATALOGUE:
        if entry.kind == "reference" and entry.file_name in mirror.files:
            actual = load_reference(entry.name, accept_licence=True).select_dtypes(float)
            actual = actual[[name for name in actual if name != "weight" and not name.startswith("depth:")]]
            assert entry.size == "{:,} × {}".format(*actual.shape)
            matches = [t for t in r_tables if list(t.index) == list(actual.index) and list(t) == list(actual)]
            if entry.name == "immune":  # published as 1 − level, and cached to ten digits
                np.testing.assert_allclose(actual, 1 - matches[0], atol=1e-10)
            elif matches:
                assert np.abs(matches[0].to_numpy() - actual.to_numpy()).max() < (
                    1e-4 if entry.name in ("brain-anova-1", "placenta") else 1e-12
                )
            compared_count += len(matches)
    assert compared_count == len(r_tables)
    assert len(mirror.requested_paths) == len(set(mirror.requested_paths))
    probes = pd.read_csv(resolve_table_path("450k", "probes"), sep="\t", comment="#", index_col=0)
    expected = read_table(get_real_data("arrays/probes/hm450_hg19.tsv.gz"))[["chrom", "pos"]]
    assert probes.loc[expected.index].equals(expected)
