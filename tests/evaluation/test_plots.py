from dataclasses import replace

import numpy as np
import pytest

import bayes_nbm as nbm
from bayes_nbm.evaluation import plots
from tests import examples


def labels(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def test_the_curve_is_the_reports(any_fit):
    losses = plots.learning_curve(any_fit).axes[0].lines[0].get_ydata()
    expected = np.array([row["loss"] for row in any_fit.report["curve"]], float)
    np.testing.assert_allclose(losses, expected)
    with pytest.raises(nbm.InputError, match="no learning curve"):
        plots.learning_curve(replace(any_fit, report={}))


def test_an_explanation_steps_from_baseline_to_prediction(any_fit):
    explained = any_fit.explain(5, {1: 5, 2: 1, 3: 4, 4: 2}, n=2)
    for axes in plots.explanation(explained).axes:
        first, last = axes.patches[0], axes.patches[-1]
        assert first.get_x() == pytest.approx(explained.baseline)
        assert last.get_x() + last.get_width() == pytest.approx(explained.prediction, abs=2e-3)


def test_layer_bars_are_the_shares(any_fit):
    (axes,) = plots.layer_weights(any_fit).axes
    drawn = dict(zip(labels(axes), (bar.get_width() for bar in axes.patches), strict=True))
    assert drawn == pytest.approx(any_fit.layer_shares().set_index("layer")["share"].to_dict())


def test_calibration_shows_each_value_and_each_tail():
    fitted = examples.fitted("tanh-mpnbm")
    history, test = nbm.split(examples.ratings(), test_size=0.2)
    _, shares, tails, _ = plots.calibration(fitted, test, history).axes
    scores = nbm.evaluate(fitted, test, history, level=0.5)
    drawn = [dict(line.get_xydata())[0.25] for line in tails.lines[:2]]
    assert drawn == [scores["below"], scores["above"]]
    predicted = fitted.predict(test, history, probabilities=True).filter(like="p_").mean()
    np.testing.assert_allclose(shares.lines[0].get_ydata(), predicted, atol=1e-6)
    assert shares.patches[3].get_height() == np.mean(test.values == 4)


def test_titles_stay_text(tmp_path):
    fitted = examples.fitted("tanh-mpnbm")
    odd = np.full(len(fitted.titles), "$\\nonsense{$ <b>\x1b", object)
    figure = plots.neighbourhood(replace(fitted, titles=odd), 1, n=3)
    plots.save(figure, tmp_path / "near.svg")  # As mathematics, the title could not be drawn.
    assert labels(figure.axes[0]) == ["$\\nonsense{$ <b>\\x1b"] * 3
    assert "<b>" not in (tmp_path / "near.svg").read_text()
    with pytest.raises(nbm.InputError, match="must end in"):
        plots.save(figure, tmp_path / "near.txt")
