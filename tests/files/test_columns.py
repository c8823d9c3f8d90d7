import json

import pytest

from streamclf import InputError

TICKETS = "Nr,Subject,Description,Team,Priority\n7,Card,It was declined,billing,high\n8,,It crashes,bug,low\n"


def test_columns_go_by_name_in_any_case_or_by_number(save, read):
    expected = [("It was declined\nCard", "billing"), ("It crashes", "bug")]
    assert read(save(TICKETS), text=["DESCRIPTION", "subject"], label="team").pairs == expected
    assert read(save(TICKETS), text=["3", "2"], label="4").pairs == expected


def test_a_subject_and_a_body_are_read_together(save, read):
    assert read(save(TICKETS), label="Team").pairs[0] == ("Card\nIt was declined", "billing")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TICKETS, {}, "no column 'label'.*4 'Team'.*--label"),
        (TICKETS, {"text": ["words"], "label": "team"}, "no column 'words'.*--text"),
        (TICKETS, {"label": "6"}, "no column '6'"),
        (TICKETS, {"text": ["team"], "label": "team"}, "named twice"),
        ("text,category,intent\na,b,c\n", {}, "2 'category', 3 'intent'.*--label"),
        ("text,category,label,confidence\na,b,c,0.5\n", {}, "2 'category', 3 'label'"),
        ("message,comment,label\na,b,c\n", {}, "1 'message', 2 'comment'.*--text"),
        ("text,label,label\na,b,c\n", {}, "2 'label', 3 'label'"),
        ("text,author\nhello,ann\nbye,bob\n", {}, "no column 'label'"),
        ("1,a title,some words\n2,another,more words\n", {}, "no header.*--text and --label"),
        ("x,y,label\n1,2,a\n3,n/a,b\n4,5,a\n", {}, "line 3: the vector holds 'n/a'"),
        ('vector,label\n"[1, 2]",a\n"[1, inf]",b\n', {}, "line 3: the vector holds 'inf'"),
        ('vector,label\n"[1, 2]",a\n"[1, 2, 3]",b\n', {}, "line 3: the vector has 3 values.* have 2"),
    ],
)
def test_a_choice_or_a_bad_value_is_named(content, options, message, save, read):
    with pytest.raises(InputError, match=message):
        read(save(content), **options)


def test_a_row_whose_label_is_a_usual_name_is_no_header(save, read):
    rows = [("Where is it?", "question"), ("Thanks a lot", "praise"), ("When is it due?", "question")]
    assert read(save("".join(f"{label}\t{text}\n" for text, label in rows), "a.tsv")).pairs == rows


@pytest.mark.parametrize("header", [",text,spam", ",Anfrage,Abteilung"])
def test_a_header_is_not_learnt_when_columns_go_by_number(header, save, read):
    pairs = [(f"message number {row}", ["spam", "ham"][row % 2]) for row in range(6)]
    path = save(f"{header}\n" + "".join(f"{row},{text},{label}\n" for row, (text, label) in enumerate(pairs)))
    assert read(path, text=["2"], label="3").pairs == pairs


def test_a_header_of_unknown_names_is_reported_and_can_be_overruled(save, read):
    path = save("Anfrage,Abteilung\n" + "".join(f"Meine Frage Nummer {n},{'AB'[n % 2]}\n" for n in range(6)))
    assert len(read(path).pairs) == 6
    assert "--no-header" in read(path).notes
    assert read(path, header=False).pairs[0] == ("Anfrage", "Abteilung")


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("x,y,label\n1,1.5,a\n0,-2e1,b\n0,0,b\n", {}),
        (",id,label,x,y\n0,1,a,1,1.5\n1,2,b,0,-20\n2,3,b,0,0\n", {}),
        ("Unnamed: 0,x,y,label\n0,1,1.5,a\n1,0,-20,b\n2,0,0,b\n", {}),
        ("1\t1.5\ta\n0\t-20\tb\n0\t0\tb\n", {}),
        ("y,x,note,label\n1.5,1,p,a\n-20,0,q,b\n0,0,r,b\n", {"vector": ["x", "y"]}),
        ('Embedding,label\n"[1, 1.5]",a\n[0. -20.],b\n0 0,b\n', {}),
    ],
)
def test_points_are_read_from_a_column_each_or_from_one(content, options, save, read):
    found = read(save(content), **options)
    assert found.vectors == [[1, 1.5], [0, -20], [0, 0]]
    assert found.pairs == [(None, "a"), (None, "b"), (None, "b")]


def test_a_column_of_words_called_vector_is_no_vector(save, read):
    assert read(save("text,vector,label\nodd mail,phishing,bad\nnew disk,usb,good\n")).vectors == [None, None]


def test_the_fields_of_messages_may_mix_and_appear_late(save, read):
    records = [{"tokens": ["a b", "c"], "label": "x"}] + [{"text": "plain", "label": "x"}] * 1500
    records.append({"text": None, "vector": [0, 0], "label": "y", "id": "last"})
    found = read(save("\n".join(map(json.dumps, records)), "a.jsonl"))
    assert found.pairs[:2] == [(["a b", "c"], "x"), ("plain", "x")]
    assert (found.pairs[-1], found.ids[-1], found.vectors[-1]) == ((None, "y"), "last", [0, 0])


def test_a_name_comes_before_a_range(save, read):
    assert read(save("nr,1-2,label\n7,hello,x\n"), text=["1-2"]).pairs == [("hello", "x")]


def test_several_columns_of_ids_refuse_nothing(save, read, texts):
    path = save("Id,text,label,id\nA,hello,x,B\n")
    assert (read(path).ids, read(path, id="Id").ids, read(path, id="").notes) == ([None], ["A"], "")
    assert "several (1 'Id', 4 'id'). Choose with --id" in read(path).notes
    assert texts(path) == ["hello"]


def test_a_list_of_comments_gives_way_to_the_description(save, read):
    assert read(save("Comment,Comment,Description,Label\nseen,,it broke,bug\n")).pairs == [("it broke", "bug")]
