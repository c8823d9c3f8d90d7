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


def test_an_object_called_fields_beside_a_text_is_read_only_if_asked(save, read):
    records = [{"body": "hello", "fields": {"tier": "gold"}, "label": "x"}] * 2
    path = save(json.dumps(records), "a.json")
    assert (items(read(path)), "--field fields" in read(path).notes) == (["hello"] * 2, True)
    assert items(read(path, field=["fields"]))[0] == {"text": "hello", "tier": "gold"}

    late = [{"text": "own", "fields": {"who": {"name": "ann"}}, "label": "x"}, {"fields": {"a": "b"}, "label": "x"}]
    path = save(json.dumps([{"text": "a", "label": "x"}] * 1000 + late), "a.json")
    assert items(read(path))[-2:] == ["own", {"a": "b"}]


@pytest.mark.parametrize(
    "amount", ["1.234,50", "(€7.10)", "12.00-", "−5", "CHF 1'200", "₹ 90", "45,00 EUR", "8%", "1e-05", "3 kg"]
)
@pytest.mark.parametrize("before", [0, 6000])
def test_amounts_that_will_be_read_as_words_are_pointed_out(amount, before, save, read):
    path = save("sum;label\n" + "7;y\n" * before + f"{amount};x\n")
    assert f"{amount!r} are read as words" in read(path, field=["sum"]).notes


def test_amounts_are_pointed_out_in_an_object_of_fields_too_but_not_among_words(save, read):
    rows = [{"fields": {"sum": "$5", "note": note}, "label": "x"} for note in ("late", "lost", "1,2")]
    assert read(save(json.dumps(rows), "a.json")).examples.notes == [
        "In 'sum', values like '$5' are read as words. To have them read as amounts, write them like 1234.5."
    ]


def test_a_column_can_say_who_gave_each_label(save, read):
    assert read(save(TICKETS), source_column="agent").sources == ["ana", None]
