"""Graftwork's side of the checks. One child process serves many commands, to save their start."""

import warnings

import graftwork

warnings.simplefilter("ignore", graftwork.GraftworkWarning)


def run(command, models, output, options):
    """The report, or the error's text."""
    try:
        return dict(getattr(graftwork, command.replace(" ", "_"))(*models, output, **options))
    except graftwork.GraftworkError as error:
        return str(error)
