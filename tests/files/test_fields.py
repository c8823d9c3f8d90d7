import json

import pytest

from streamclf import InputError

TICKETS = "Subject,Body,Tier,Amount,Agent,Category\nCard,It was declined,gold,12.50,ana,billing\n,Crash,,#N/A,,bug\n"


def items(found):
    return [item for item, _ in found.pairs]


def test_fields_are_called_as_the_flags_call_them_and_blanks_are_missing(save, read):
    assert items(read(save(TICKETS), field=["subject", "body", "3-4"])) == [
        {"subject": "Card", "body": "It was declined", "Tier": "gold", "Amount": "12.50"},
        {"body": "Crash"},
    ]


def test_the_text_is_still_found_beside_fields(save, read):
    assert items(read(save(TICKETS), field=["tier"]))[0] == {"text": "Card\nIt was declined", "tier": "gold"}
    assert items(read(save(TICKETS), field=["tier"], text=[""])) == [{"tier": "gold"}]
    assert items(read(save(TICKETS), field=["subject"])) == [{"subject": "Card"}]


def test_the_fields_that_a_model_knows_are_looked_for(save, read):
    found = read(save(TICKETS), model_fields=["body", "tier", "product"])
    assert items(found)[0] == {"body": "It was declined", "tier": "gold"}
    assert "'product', which were not found" in found.notes
    assert items(read(save(TICKETS), model_fields=["tier"], text=["body"]))[0] == "It was declined"


def test_the_fields_of_a_message_are_read_whole_or_by_name(save, read):
    records = [
        {"fields": {"title": "a", "seats": 3, "paid": True, "note": None}, "label": "x"},
        {"text": "b", "fields": {"title": "c"}, "label": "y"},
        {"text": "plain", "label": "y"},
    ]
    path = save("\n".join(map(json.dumps, records)), "a.jsonl")
    assert items(read(path)) == [{"title": "a", "seats": 3, "paid": True}, {"text": "b", "title": "c"}, "plain"]
    for name in ("title", "fields.title"):
        assert items(read(path, field=[name], text=[""])) == [{"title": "a"}, {"title": "c"}]


def test_a_field_that_the_model_would_refuse_is_named_with_its_line(save, read):
    path = save('{"fields": {"a": "b"}, "label": "x"}\n{"fields": {"who": {"name": "ann"}}, "label": "x"}', "a.jsonl")
    with pytest.raises(InputError, match="line 2: The field 'who' holds a dict"):
        read(path)


def test_amounts_that_will_be_read_as_words_are_pointed_out(save, read):
    assert "'1.234,50' are read as words" in read(save("text;sum;label\na;1.234,50;x\nb;7;y\n"), field=["sum"]).notes


def test_a_column_can_say_who_gave_each_label(save, read):
    assert read(save(TICKETS), source_column="agent").sources == ["ana", None]
