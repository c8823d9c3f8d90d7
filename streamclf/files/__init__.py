"""Users' files to examples, and predictions back to files.

Every format becomes a `Table`. `Columns` decides what its columns mean, and `BatchReader` reads their cells.
`Examples` checks and keeps the labelled rows, and the writers give rows back with a model's answers.
Whatever is inferred or left out is recorded in `Table.notes`.
"""

from streamclf.files.batches import BatchReader
from streamclf.files.columns import Columns
from streamclf.files.examples import Examples, read_examples
from streamclf.files.formats import open_table
from streamclf.files.table import Batch, Layout, Table

__all__ = ["Batch", "BatchReader", "Columns", "Examples", "Layout", "Table", "open_table", "read_examples"]
