"""The methods of this very run, to paste into a manuscript."""

from collections.abc import Iterator

import pandas as pd

from fundus_jax.report.blocks import Blocks, Bullets, Heading, Report, Text
from fundus_jax.report.words import counted, listed, percents, setting_name, shortcut_name
from fundus_jax.spec.members import Member
from fundus_jax.spec.study import Gradients, Occlusion, Study
from fundus_jax.spec.tasks import MEASURED_VCDR

DISC_SOURCES = {
    "manifest": "given by the table",
    "mask": "taken from a mask",
    "locator": "located by a U-Net",
}


def blocks(report: Report) -> Blocks:
    study = report.study
    yield Heading("Methods")
    parts = [_data(study, report.own.photos, report.results.table("shortcuts").shortcut.tolist())]
    if study.members:
        parts += [
            _inputs(study),
            _splits(study, report.results.stratified_by),
            _training(study, study.members[0]),
        ]
    else:
        parts.append(
            iter(
                [
                    "The model was trained elsewhere. Whether it saw any of these patients was "
                    "not checked."
                ]
            )
        )
    for sentences in [*parts, _statistics(report), _verdict(report), _maps(report)]:
        if text := " ".join(sentences):
            yield Text(text)
    if study.paper:
        yield Heading("Departures from the paper", 3)
        yield Bullets(study.departures)


def _data(study: Study, own: pd.DataFrame, shortcuts: list[str]) -> Iterator[str]:
    if study.paper:
        yield f"The study follows {study.paper}."
    yield f"It used {len(own)} photographs of {own.patient.nunique()} patients."
    sources = (
        f"{DISC_SOURCES[name]} in {count}" for name, count in own.disc_source.value_counts().items()
    )
    yield f"The optic disc was {listed(sources)} of them."
    if inferred := (own.eye_source == "locator").sum():
        yield f"A U-Net inferred the side of {inferred}."
    if own.quality.count():
        rule = f"those below {study.least_quality:g} were" if study.least_quality else "none was"
        yield f"A network graded their quality from 0 to 1, and {rule} excluded for it."
    if MEASURED_VCDR in study.tasks or MEASURED_VCDR.name in shortcuts:
        yield f"The {MEASURED_VCDR.noun} came from a U-Net's outlines of cup and disc."
    view = (
        f"Photographs wider than {study.view_degrees:g}° were cut to that view around the disc, "
        "and all"
        if study.view_degrees
        else "The whole fields"
    )
    yield f"{view} were scaled to {study.record_size} pixels."


def _inputs(study: Study) -> Iterator[str]:
    view = study.members[0].view
    if view.kind == "square":
        yield (
            f"A model saw a 15° square around the disc, at {view.side} pixels, in one of ten "
            "views: five shifts, each also mirrored. A prediction was the mean of "
            f"{view.test_views} of them."
        )
        return
    for policy, words in {
        "onh": "a circle on the disc was blacked out",
        "periphery": "all but a circle on the disc was blacked out",
    }.items():
        if sizes := [crop.diameter for crop in study.crops if crop.policy == policy]:
            yield (
                f"In {counted(len(sizes), 'setting')}, {words}, with a diameter of "
                f"{percents(sizes)} of the frame's width."
            )
    if regions := [setting_name(crop).lower() for crop in study.crops if crop.region]:
        yield f"Further settings were: {'; '.join(regions)}."
    yield (
        "One setting hid nothing. Each setting had models of its own, trained and tested on its "
        "crop."
    )
    if view.corrected:
        source = (
            "visible pixels only" if view.sealed else "the whole photograph, hidden pixels included"
        )
        yield f"Illumination was corrected by Graham's method, from {source}."
    if view.sealed and any(crop.keeps_inside for crop in study.crops):
        yield (
            "A region that was shown alone was centred on the disc in its own window, so that "
            "its place could not tell the framing."
        )


def _splits(study: Study, strata: str) -> Iterator[str]:
    folds = study.splits.folds
    if folds > 1:
        stratified = f", stratified by {strata}" if strata else ""
        yield (
            f"Patients were dealt into {folds} folds{stratified}. A model was "
            f"tested on one fold, validated on about {study.splits.validation_share:.0%} of the "
            "patients, and trained on the rest."
        )
    else:
        yield "Patients were split once into training, validation and test."
    yield "No patient, and no copy of a photograph, lay in two parts."
    for task in study.tasks:
        tested = len(study.tested_folds(task))
        runs = 1 + max(member.run for member in study.members if member.task == task)
        where = f", tested on {counted(tested, 'fold')}" if folds > 1 else ""
        averaged = "; runs with one test set were averaged" * (runs > tested)
        yield f"Each {task.noun} setting had {counted(runs, 'run')}{where}{averaged}."


def _training(study: Study, first: Member) -> Iterator[str]:
    starts = {member.start == "transfer" for member in study.members}
    origin = " and from ".join(
        ("random", "pretrained")[start] + " weights" for start in sorted(starts)
    )
    networks, recipe = (
        listed(dict.fromkeys(member.backbone.name for member in study.members)),
        first.recipe,
    )
    if first.frozen:
        yield (
            f"The network ({networks}) kept its {origin}. A ridge regression was fitted to the "
            "training patients' standardised features. Its penalty was chosen, and a class's "
            "output calibrated, by cross-validation among those patients."
        )
    else:
        length = (
            f"{recipe.epochs} rounds of {recipe.epoch_steps} steps"
            if recipe.epoch_steps
            else counted(recipe.epochs, "epoch")
        )
        yield (
            f"The network ({networks}) started from {origin}, and was trained for {length} with "
            f"Adam at {recipe.learning_rate:g} and a batch size of {recipe.batch_size}."
        )
        if recipe.epochs > recipe.plateau_epochs + 1:
            yield (
                f"The rate fell to {recipe.plateau_factor:g} of itself after "
                f"{recipe.plateau_epochs} validations without a lower loss."
            )
        if first.view.kind == "crop":
            yield (
                "Training pictures were deformed, shifted in brightness, given a cutout and "
                "mirrored at random."
            )
        yield "The weights with the lowest validation loss were kept."
    yield f"The random seed was {study.seed}."


def _statistics(report: Report) -> Iterator[str]:
    study, has_folds = report.study, any(scores.inflation > 1 for scores in report.scores)
    if any(task.is_class for task in study.tasks):
        yield "A patient's class and prediction were the maxima over their photographs."
        yield "AUCs have Obuchowski's clustered variance and Newcombe's score interval" + (
            "; outputs were ranked within folds." if has_folds else "."
        )
    if not all(task.is_class for task in study.tasks):
        yield (
            f"A measurement's intervals are percentiles of {study.resamples} resamples of patients."
        )
    if has_folds:
        yield "As folds share training data, errors across folds were multiplied by √2."
    if len(study.crops) > 1 or "pairs" in study.comparisons:
        method = "Holm's" if "pairs" in study.comparisons else "Bonferroni's"
        yield f"Differences between models were paired, and adjusted by {method} method."
        if study.members:
            runs = {member.task: member.run for member in study.members}.values()
            luck = {
                "from the spread between runs" if last else "by doubling the variance of one run"
                for last in runs
            }
            yield f"They allowed for the luck of training {' or '.join(sorted(luck))}."


def _verdict(report: Report) -> Iterator[str]:
    shortcuts = report.results.table("shortcuts").query(
        "status == 'measured' and shortcut != 'all'"
    )
    names = (
        listed(map(shortcut_name, shortcuts.shortcut.unique()))
        if len(shortcuts)
        else "nothing else"
    )
    yield (
        "For the verdict, each patient's mean output was regressed, as a normal score, on the "
        f"label and, where available, on {names}. Numbers entered as natural splines, and for a "
        "class its fitted probability from them was added. The label's slope in residual "
        "deviations, d, gives the adjusted AUC Φ(d/√2), or for a measurement the correlation "
        "d/√(1 + d²). Errors were HC3, with a max-T critical value over the settings of one "
        "policy. Evidence needed d's lower bound to exceed zero, and twice what colour, "
        "sharpness and quality took from d."
    )


def _maps(report: Report) -> Iterator[str]:
    match report.study.attribution if report.results.maps else None:
        case Gradients():
            yield (
                "Saliency is the size of the output's gradient at each visible pixel of a test "
                "photograph, scaled to sum to 1 in each. Sectors are Garway-Heath's."
            )
        case Occlusion(windows):
            yield (
                f"Occlusion maps blanked {windows} by {windows} overlapping windows with the "
                "picture's mean colour."
            )
