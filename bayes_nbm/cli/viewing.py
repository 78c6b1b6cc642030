"""Commands that describe a model file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from bayes_nbm.cli.options import Count, Json, ModelFile, Reading
from bayes_nbm.cli.output import check_output, notice, show_fields, write_json
from bayes_nbm.cli.serving import opened
from bayes_nbm.errors import InputError
from bayes_nbm.privacy.guarantee import judged

NOT_PRIVATE = "none: the file can reveal single ratings; publish only what `release` writes"


def info(model: ModelFile, *, as_json: Json = False) -> None:
    """Describe a model file: its layers, how it was made, diagnostics and privacy.

    Examples:

        bayes-nbm info model.nbm
        bayes-nbm info model.nbm --json
    """
    from bayes_nbm.recommender.storage import read_header

    header = read_header(model)
    try:
        if "privacy" in (report := header["report"]):
            report["privacy"] = judged(report["privacy"])
        fields = _summary(header)
    except KeyError, TypeError, AttributeError, ValueError:
        raise InputError(f"{model} does not hold a model that can be used") from None
    show_fields(header if as_json else fields, as_json=as_json)


def plot(
    kind: Annotated[
        Literal["curve", "layers", "neighbours", "calibration", "traces"],
        Argument(metavar="KIND", help="The figure to draw."),
    ],
    model: ModelFile,
    *,
    output: Annotated[Path, Option("--output", "-o", help="A PNG, SVG or PDF file to write.")],
    item: Annotated[
        str | None, Option(metavar="ID", help="For neighbours: an id or title.")
    ] = None,
    n: Count = 15,
    test: Annotated[
        str | None, Option(metavar="RATINGS", help="For calibration: held-out ratings.")
    ] = None,
    history: Annotated[
        str | None, Option(metavar="RATINGS", help="For calibration: the users' other ratings.")
    ] = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Draw the learning curve, layer weights, an item's neighbours, calibration or traces.

    Examples:

        bayes-nbm plot curve model.nbm -o curve.png
        bayes-nbm plot layers model.nbm -o layers.svg
        bayes-nbm plot neighbours model.nbm --item "Alien" -o alien.png
        bayes-nbm plot calibration model.nbm --test test.csv --history train.csv -o fit.pdf
    """
    check_output(output, model, test, history)
    from bayes_nbm.evaluation import plots

    plots.require_format(output)
    if kind == "curve":
        figure = plots.learning_curve(opened(model))
    elif kind == "traces":
        from bayes_nbm.evaluation.traces import trace_plot

        figure = trace_plot(opened(model))
    elif kind == "layers":
        figure = plots.layer_weights(opened(model))
    elif kind == "neighbours":
        if item is None:
            raise InputError("a plot of neighbours needs --item")
        figure = plots.neighbourhood(opened(model), item, n=n)
    else:
        if test is None or history is None:
            raise InputError("a plot of calibration needs --test and --history")
        fitted = opened(model)
        given = reading.history(fitted, history)
        figure = plots.calibration(fitted, reading.test(fitted, test), given)
    plots.save(figure, output)
    notice(f"wrote {output}")
    if as_json:
        write_json({"figure": str(output)})


def _summary(header: dict[str, Any]) -> dict[str, Any]:
    model, report = header["model"], header["report"]
    layers = {
        layer["name"]: f"{layer['constraint']['kind']} × {layer['basis']['kind']}, "
        + ("learned weight" if layer["learn_weight"] else f"weight {layer['weight']:g}")
        for layer in model["layers"]
    }
    ratings = {
        "scale": "{:g} to {:g}".format(*header["scale"]),
        "rule": {key: value for key, value in model["rule"].items() if key != "private"},
        "likelihood": model["likelihood"]["kind"],
        "layers": layers,
    }
    choice = header.get("choice")
    mixes = choice and {name: mix["phi"] for name, mix in choice["mixes"].items()}
    return {
        "model": model["name"],
        "items": header["n_items"],
        "draws": header["n_draws"],
        **(ratings if layers else {"ratings": f"none; fitted on {header['choice']['kind']}"}),
        "choice": mixes or "none",
        **{name: value for name, value in report.items() if name not in ("curve", "traces")},
        "privacy": report.get("privacy", NOT_PRIVATE),
    }
