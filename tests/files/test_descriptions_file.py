import pytest

from streamclf import InputError
from streamclf.files.descriptions import read_descriptions

MEANINGS = {"billing": "charges, refunds: all of it", "type:bug": ""}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff# Our labels\r\nbilling: charges, refunds: all of it\r\n\r\ntype:bug\r\n"),
        ("a.yaml", "- billing: charges, refunds: all of it\n- type:bug:\n"),
        ("copied", "billing:\u00a0charges, refunds: all of it\ntype:bug:"),
        ("pasted", "billing\tcharges, refunds: all of it\ntype:bug\t\n"),
        ("a.json", '{"billing": "charges, refunds: all of it", "type:bug": null}'),
        ("a.csv", 'Description,Label\n"charges, refunds: all of it",billing\n,type:bug\n'),
        ("a.jsonl", '{"name": "billing", "description": "charges, refunds: all of it"}\n{"name": "type:bug"}\n'),
    ],
)
def test_every_form_gives_the_same(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert read_descriptions(str(tmp_path / name)) == MEANINGS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "\n", "names no label"),
        ("a.txt", ": charges\n", "without a label"),
        ("a.txt", "billing:late fees\n", "a colon and a space"),
        ("a.txt", "bug - the app crashes\n", "a colon and a space"),
        ("a.txt", '```json\n{"billing": "charges"}\n```\n', "which is no label"),
        ("a.json", '// Ours\n{"billing": "charges"}', "is not like"),
        ("a.json", '{"billing": 3}', "is not like"),
        ("a.csv", "billing,charges\nbug,crashes\n", "one column named label"),
        ("a.csv", "text,label\nmy card,billing\nmy invoice,Billing\n", "streamclf train"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read_descriptions(str(tmp_path / name))
