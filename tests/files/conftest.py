from types import SimpleNamespace

import pytest

from streamclf.files import BatchReader, Columns, Layout, open_table, read_examples


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read():
    """Read a labelled file whole."""

    def labelled(path, shuffle=False, **options):
        layout = Layout(**options)
        with open_table(str(path), layout) as table, read_examples(table, layout) as examples:
            rows = [row for batch in examples.batches(shuffle=shuffle) for row in zip(*batch, strict=True)]
            return SimpleNamespace(
                pairs=[row[:2] for row in rows],
                ids=[row[2] for row in rows],
                vectors=[row[3] for row in rows],
                sources=[row[4] for row in rows],
                notes=" ".join(examples.notes),
                examples=examples,
            )

    return labelled


@pytest.fixture
def texts():
    """Read the texts of a file that is to be predicted."""

    def unlabelled(path, **options):
        layout = Layout(labelled=False, **options)
        with open_table(str(path), layout) as table:
            reader = BatchReader(Columns(table, layout))
            return [text for rows in table.batches() for text in reader.read(rows).texts]

    return unlabelled
