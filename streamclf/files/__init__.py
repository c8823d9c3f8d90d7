"""Users' files to examples, and predictions back to files.

Every format becomes a `Table`. `Columns` decides what its columns mean, `Examples` checks and keeps its labelled
rows, and the writers give its rows back. Whatever is inferred or left out is recorded in `Table.notes`.
"""

from streamclf.files.columns import Columns
from streamclf.files.examples import Examples, read_examples
from streamclf.files.formats import open_table
from streamclf.files.table import Batch, Layout, Table

__all__ = ["Batch", "Columns", "Examples", "Layout", "Table", "open_table", "read_examples"]
