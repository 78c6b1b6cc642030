import pandas as pd
import pytest

import bayes_nbm as nbm
from bayes_nbm.model import Full, Interpolation, Layer, Tanh, WeightedMean, presets
from bayes_nbm.model.config import changed, with_settings
from bayes_nbm.model.constraints import Matrix, Pearson


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "model.toml").write_text(text, "utf-8")
        return nbm.read_config(tmp_path / "model.toml", **options)

    return read


@pytest.mark.parametrize("name", presets.PRESETS)
def test_a_preset_by_name_and_written_out(name):
    model = presets.resolve(name)
    assert nbm.read_config({"preset": name}) == (model, {}, {})
    assert nbm.read_config({}, preset=name).model == model
    assert nbm.read_config(model.to_config()).model == model


def test_changes_keep_the_rest_of_the_preset(read):
    config = read(
        """\ufeff
        preset = "mpnbm"
        likelihood = "tanh"
        rule.neighbours = 33
        layers.jaccard = false
        layers.cosine.basis.precision = 7
        layers.pearson = { constraint = "pearson", basis = "full", weight = 2 }
        [training]
        epochs = 3
        [sampling]
        draws = 5
        """
    )
    before = {layer.name: layer for layer in presets.mpnbm().layers}
    after = {layer.name: layer for layer in config.model.layers}
    assert set(after) == set(before) - {"jaccard"} | {"pearson"}
    assert after["ones"] == before["ones"]
    basis = before["cosine"].basis.replace(precision=7)
    assert after["cosine"] == before["cosine"].replace(basis=basis)
    assert after["pearson"] == Layer(name="pearson", constraint=Pearson(), basis=Full(), weight=2)
    assert config.model.rule == presets.mpnbm(neighbours=33).rule
    assert config.model.likelihood == Tanh()
    assert (config.training, config.sampling) == ({"epochs": 3}, {"draws": 5})


def test_preset_options_and_the_default():
    assert nbm.read_config({"preset_options": {"rank": 3}}).model == presets.gp_nbm(rank=3)
    assert nbm.read_config({}, default="pnbm").model == presets.pnbm()


def test_another_kind_starts_afresh():
    model = nbm.Model(layers=[Layer(name="user")], rule=WeightedMean(kappa=3))
    assert changed(model, {"rule": {"kind": "interpolation"}}).rule == Interpolation()


def test_custom_layers_with_a_matrix_beside_the_file(read, tmp_path):
    matrix = pd.DataFrame([[1, 0.5], [0.5, 1]], ["a", "b"], ["a", "b"])
    matrix.to_csv(tmp_path / "mine.csv")
    config = read(
        """
        [[layers]]
        name = "mine"
        constraint = { kind = "matrix", source = "mine.csv" }
        [rule]
        kappa = 0.25
        """
    )
    layers = [Layer(name="mine", constraint=Matrix(source=matrix))]
    assert config.model == nbm.Model(layers=layers, rule=WeightedMean(kappa=0.25))
    assert changed(config.model, {"rule": {"kappa": 2}}).layers[0].constraint.source is not None


def test_settings_reach_listed_layers_and_bare_kinds():
    tables = {"layers": [{"name": "a"}, {"name": "b", "basis": "low-rank"}]}
    result = with_settings(tables, {"layers.b.basis.own": 0.5, "training.epochs": 2})
    assert result == {
        "layers": [{"name": "a"}, {"name": "b", "basis": {"kind": "low-rank", "own": 0.5}}],
        "training": {"epochs": 2},
    }
    assert tables["layers"][1]["basis"] == "low-rank"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("preset = ", "not TOML"),
        ("preset = 'svd'", "no preset 'svd'"),
        ("preset = 3", "no preset 3"),
        ("epochs = 3", "unknown setting 'epochs'"),
        ("rule.blocks = 3", "unknown setting 'blocks'"),
        ("rule.kind = 'vote'", "'vote' is not one of"),
        ("layers.tast.weight = 2", "no layer 'tast'"),
        ("layers = []", "layers"),
        ("training = 3", "must be a table"),
        ("training.seed = 3", "seed is set on the command line"),
        ("preset_options.rank = 'big'", "whole number"),
        ("preset_options.rnak = 3", "unknown setting 'rnak'"),
        ("layers.m.constraint = {kind = 'matrix', source = 'no.csv'}", "cannot read the matrix"),
        pytest.param("#" * 2**21, "1 MiB", id="huge"),
    ],
)
def test_faults_name_the_file(read, text, message):
    with pytest.raises(nbm.InputError, match=f"model.toml: .*{message}"):
        read(text)


def test_two_presets_are_refused(read):
    with pytest.raises(nbm.InputError, match="its preset is 'pnbm', but 'mpnbm'"):
        read("preset = 'pnbm'", preset="mpnbm")
