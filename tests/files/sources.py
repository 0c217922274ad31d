"""Open a table as the commands do."""

from jisrc.files.columns import Choices
from jisrc.files.source import Fitted
from jisrc.files.tables import NewTable
from jisrc.files.training import TrainingTable


def open_source(path, training=None, notes=None, **choices):
    """The source and its rows: for training, or for a model that was fitted to `training`."""
    tell = ([] if notes is None else notes).append
    if training:
        source = NewTable(path, Fitted(training.layout, training.schema), Choices(**choices), tell)
        return source, [*source.batches()][0]  # noqa: RUF015 (the remarks come after the last)
    source = TrainingTable(path, Choices(**choices), tell)
    batch = source.read_all(lambda _: None)
    for remark in source.survey.remarks:
        tell(remark)
    return source, batch
