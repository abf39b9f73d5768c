"""Graftwork's side of the checks. One child process serves many commands, to save their start."""

import warnings

import graftwork

warnings.simplefilter("ignore", graftwork.GraftworkWarning)


def run(command, model, output, options):
    """The report, or the error's text."""
    try:
        return dict(getattr(graftwork, command.replace(" ", "_"))(model, output, **options))
    except graftwork.GraftworkError as error:
        return str(error)
