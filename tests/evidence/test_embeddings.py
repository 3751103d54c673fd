"""From the forward that predicts to the finished run. tests/models has each kind of head."""

import shutil

import numpy as np
import pytest
import torch
import toy

import heatproof as hp
from heatproof.evidence import embeddings
from heatproof.evidence.embeddings import embedding_files, stored_embeddings
from heatproof.files import write_json
from heatproof.store.folder import FORMAT, MANIFEST, VERSION, RunFolder


def audit(data, out, module=None, **options):
    model = toy.classifier(module, preprocess="resize")
    return hp.audit(data, model, out=out, only="evaluate", **toy.QUIET, **options)


def kept(run):
    ids = run.table("predictions")["id"]
    return ids, stored_embeddings(RunFolder(run.path), ids)


def own_features(data, ids):
    with torch.no_grad():
        return toy.build()[:-1](toy.classifier().prepare([data / name for name in ids])).numpy()


def test_a_run_keeps_them_from_one_forward_resumes_and_forgets_with_the_image(tmp_path):
    data, out, module = toy.write(tmp_path / "data", 2), tmp_path / "run", toy.build()
    prepared, seen = toy.classifier().prepare(sorted(data.rglob("*.png"))), []

    def count(_, given):
        seen.extend(any(torch.equal(row, x) for x in prepared) for row in given[0].detach())

    module.register_forward_pre_hook(count)
    run = audit(data, out, module)
    ids, first = kept(run)
    np.testing.assert_allclose(first, own_features(data, ids), atol=1e-4)
    assert run.summary["model"]["head"] == ["6"]
    chances = module[6](torch.from_numpy(first)).softmax(1).amax(1).detach()
    np.testing.assert_allclose(chances, run.table("predictions")["confidence"], atol=1e-3)
    # The test of the guesses sees each image too.
    assert sum(seen) - run.summary["model"]["guesses"]["images"] == len(ids)

    seen.clear()
    shutil.rmtree(out / "embeddings")
    (data / ids[0]).unlink()
    again = stored_embeddings(RunFolder(audit(data, out, module).path), ids)
    assert sum(seen) == 0
    assert np.isnan(again[0]).all()
    np.testing.assert_allclose(again[1:], first[1:], atol=1e-4)


def test_workers_and_a_chosen_output_give_the_same(tmp_path):
    data = toy.write(tmp_path / "data", 1)
    options = {"output": "red", "workers": 1, "only": "evaluate", **toy.OPTIONS, **toy.QUIET}
    ids, found = kept(hp.audit(data, toy.MODEL, out=tmp_path / "run", **options))
    np.testing.assert_allclose(found, own_features(data, ids), atol=1e-4)


@pytest.mark.parametrize(
    ("mean", "deviation"), [(0, 1), (1e6, 1e6), (1000, 0.1), (0, 1e-9), (5, 0)]
)
def test_features_of_any_scale_keep_three_digits_of_their_spread(
    tmp_path, monkeypatch, mean, deviation
):
    monkeypatch.setattr(embeddings, "_PER_FILE", 16)
    values = np.random.default_rng(0).normal(mean, deviation, (40, 5)).astype(np.float32)
    values[7], ids = np.nan, [f"ü {number}" for number in range(40)]
    manifest = {"format": FORMAT, "format_version": VERSION, "settings": {}, "results": {}}
    write_json(tmp_path / MANIFEST, manifest | {"kind": "audit"})
    folder = RunFolder(tmp_path)
    assert stored_embeddings(folder, ids) is None
    (tmp_path / "embeddings").mkdir()
    files = embedding_files(ids, values.__getitem__)
    for name, make in files.items():
        (tmp_path / name).write_bytes(make())
    folder.manifest["results"]["classification"] = {"files": files}
    found = stored_embeddings(folder, [*ids[::-1], "absent"])
    np.testing.assert_allclose(found, [*values[::-1], values[7]], atol=2e-3 * deviation, rtol=0)
