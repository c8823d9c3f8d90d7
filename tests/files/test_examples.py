import pytest

from streamclf import InputError


def test_rows_without_a_label_are_refused_or_skipped_on_request(save, read):
    path = save("text,label\na,x\nb,\nc,y\nd,#N/A\n")
    with pytest.raises(InputError, match=r"2 rows with no label \(line 3, 5\).*--skip-unlabelled"):
        read(path)
    found = read(path, skip_unlabelled=True)
    assert found.pairs == [("a", "x"), ("c", "y")]
    assert "Skipped 2 rows with no label (line 3, 5)" in found.notes


def test_a_label_or_a_blank_can_mean_none_of_these(save, read):
    assert read(save("text,label\na,x\nb,Other\n"), none="other").pairs == [("a", "x"), ("b", "__none__")]
    assert read(save("text,label\na,x\nb,\n"), none="").pairs == [("a", "x"), ("b", "__none__")]


def test_rows_without_a_text_are_counted_and_named(save, read):
    found = read(save("text,label\na,x\n ,y\n"))
    assert (found.examples.rows, found.examples.skipped) == (1, 1)
    assert "1 row with no text (line 3)" in found.notes


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        (["Billing", " BILLING ", "ｂilling", "billing.", "bug"], ["Billing"] * 4 + ["bug"]),
        (["1.0", "1", "2e0", "007"], ["1", "1", "2", "007"]),
        (["BILLING", "billing.", "Billing", "Billing\0"], ["Billing"] * 4),
        (["1.0", "1.5"], ["1.0", "1.5"]),
        (["misc.", "cards, loans", "cards"], ["misc.", "cards, loans", "cards"]),
    ],
)
def test_spellings_of_one_label_become_one(spelt, meant, save, read):
    found = read(save("text;label\n" + "".join(f"text;{label}\n" for label in spelt)))
    assert [label for _, label in found.pairs] == meant


@pytest.mark.parametrize(
    ("rows", "used"),
    [
        (["T-1,a", "T-2,b"], True),
        (["48213,a", "48377,b"], True),
        (["T-1,a", "T-1,a"], True),
        (["T-1,a", "T-1,b"], False),
        (["2,a", "1,b"], False),
    ],
)
def test_an_id_column_is_used_unless_it_would_merge_different_rows(rows, used, save, read):
    path = save("ID,text,label\n" + "".join(f"{row},x\n" for row in rows))
    ids = [row.split(",")[0] for row in rows]
    found = read(path)
    assert found.ids == (ids if used else [None, None])
    assert ("--id" in found.notes) != used
    assert read(path, id="id").ids == ids
    assert read(path, id="").ids == [None, None]


@pytest.mark.parametrize("memory", [10_000, 10_000_000])
def test_rows_keep_their_order_or_shuffle_the_same_way_each_time(memory, save, read, monkeypatch):
    monkeypatch.setattr("streamclf.files.spool.SHUFFLE_BYTES", memory)
    pairs = [(f"text {row}", "ab"[row >= 3000]) for row in range(6000)]
    path = save("text,label\n" + "".join(f"{text},{label}\n" for text, label in pairs))
    assert read(path).pairs == pairs
    assert read(path).examples.grouped

    shuffled = read(path, shuffle=True).pairs
    assert shuffled == read(path, shuffle=True).pairs
    assert sorted(shuffled) == sorted(pairs)
    assert not read(save("text,label\n" + "".join(f"{text},{label}\n" for text, label in shuffled))).examples.grouped


def test_the_label_limit_counts_what_the_model_knows(save, read):
    examples = read(save("text,label\na,x\nb,y\n")).examples
    examples.check_labels(3, ["X", "z"])
    with pytest.raises(InputError, match="4 labels, and its limit is 3"):
        examples.check_labels(3, ["w", "z"])


def test_a_backup_does_not_teach_what_the_model_held_back(save, read):
    lines = [f'{{"text": "t {at}", "label": "a", "via": "sample"}}' for at in range(3000)]
    late = read(save("\n".join([*lines, '{"text": "x", "label": "b", "via": "sample", "held": true}']), "a.jsonl"))
    assert len(late.pairs) == 3000
    assert "Skipped 1 row with the mark 'held'" in late.notes
    assert read(save("text,label,via,held\na,x,sample,true\nb,y,sample,\n")).pairs == [("b", "y")]
    assert len(read(save("text,label,held\na,x,true\nb,y,\n")).pairs) == 2  # Someone's own column.
