"""`rarepath detect`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import (
    Budget,
    Exclude,
    Frozen,
    HomeNet,
    Hops,
    Refresh,
    SelectedScore,
    Withhold,
)
from pipeline.cli.reading import Files, Format, reading
from pipeline.cli.summary import HomeCheck, describe
from pipeline.errors import RarepathError


def command(
    files: Files,
    model: Annotated[
        Path | None, typer.Option(help="A trained model. Without one, the first records train it.")
    ] = None,
    frozen: Frozen = False,
    scores: Annotated[Path | None, typer.Option(help="Write every record's score as CSV.")] = None,
    save: Annotated[
        Path | None, typer.Option(help="Write the model as it is at the end, with its hosts.")
    ] = None,
    format: Format = None,
    home_net: HomeNet = None,
    exclude: Exclude = None,
    hops: Hops = None,
    budget: Budget = None,
    score: SelectedScore = None,
    withhold: Withhold = None,
    refresh: Refresh = None,
) -> None:
    """Score the records of files, and print the alerts."""
    from pipeline.cli.score_file import ScoreFile
    from pipeline.detector.embedded import Detector
    from pipeline.detector.model_file import check_replaceable, load_checkpoint, save_checkpoint
    from pipeline.detector.settings import DetectorSettings

    settings = DetectorSettings.load(
        home_net=home_net,
        exclude=exclude,
        hops=hops,
        budget=budget,
        score=score,
        withhold=withhold,
        refresh=refresh,
    )
    detector = Detector(
        load_checkpoint(model).adjusted(settings) if model else settings, frozen=frozen
    )
    if save:
        check_replaceable(save)
    if (
        scores
        and scores.exists()
        and any(p and p.exists() and scores.samefile(p) for p in (*files, model))
    ):
        raise RarepathError(f"--scores would overwrite {scores}, which this run reads")
    home, announced = HomeCheck(), model is not None
    with ExitStack() as stack:
        sensor = detector.model.sensor if detector.model else None
        batches = stack.enter_context(reading(files, format, sensor))
        score_file = ScoreFile(stack.enter_context(scores.open("wb"))) if scores else None
        for batch in batches:
            for scored in detector.process(batch):
                if not announced:
                    warmed = f"warmed up on {detector.counts['warming']:,} records"
                    typer.echo("\n".join([warmed, *describe(scored.model)]), err=True)
                    announced = True
                home.count(scored.records)
                if score_file:
                    score_file.write(scored.records)
        if score_file:
            score_file.skip_to(detector.counts["warming"])
    counts = detector.counts
    tally = ", ".join(f"{counts[name]:,} {name}" for name in ("warming", "scored", "flagged"))
    notes = [f"scores: {tally}", *home.warnings()]
    if not counts["scored"]:
        notes.append(
            f"warning: nothing was scored, as warm-up takes {settings.warm_up:,} records or a day; "
            "train a model on earlier logs, or lower RAREPATH_WARM_UP"
        )
    typer.echo("\n".join(notes), err=True)
    if save:
        save_checkpoint(detector.checkpoint, save)
