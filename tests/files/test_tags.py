import json

import pytest

from streamclf import InputError

PAIRS = [("card declined", ["billing", "card"]), ("hello there", []), ("app crashes", ["bug"])]
SAME = {
    "lists.jsonl": "".join(json.dumps({"text": text, "labels": tags}) + "\n" for text, tags in PAIRS),
    "fasttext.txt": "__label__billing __label__card card declined\nhello there\n__label__bug app crashes\n",
    "semicolons.csv": "text,tags\ncard declined,billing; card;\nhello there,\napp crashes,bug\n",
    "commas.csv": 'text,tags\ncard declined,"billing, card, Billing"\nhello there,\napp crashes,bug\n',
    "bars.csv": "text,category\ncard declined,billing|card\nhello there,__none__\napp crashes,bug\n",
    "json.csv": 'text,tags\ncard declined,"[""billing"",""card""]"\nhello there,[]\napp crashes,"[""bug""]"\n',
    "pandas.csv": "text,tags\ncard declined,\"['billing', 'card']\"\nhello there,[]\napp crashes,['bug']\n",
    "numpy.csv": "text,tags\ncard declined,['billing' 'card']\nhello there,[]\napp crashes,['bug']\n",
    "one_hot.csv": "id,words,billing,card,bug\na,card declined,1,1,0\nb,hello there,0,0,0\nc,app crashes,0,0,1\n",
    "ticks.csv": "text,billing,card,bug\ncard declined,x,X,\nhello there,,,\napp crashes,,,x\n",
}


@pytest.mark.parametrize("name", SAME)
def test_tags_are_read_however_they_are_written(name, save, read):
    assert read(save(SAME[name], name), tags=True).pairs == PAIRS


@pytest.mark.parametrize("name", ["lists.jsonl", "fasttext.txt", "pandas.csv", "numpy.csv", "one_hot.csv"])
def test_tags_given_to_a_model_of_one_label_name_the_flag(name, save, read):
    with pytest.raises(InputError, match=r"several labels on one row \(billing, card\).*--method tags"):
        read(save(SAME[name], name))


def test_a_blank_means_no_tags_unless_such_rows_are_skipped(save, read):
    path = save("text,tags\na,x\nb,\nc,[]\n")
    assert "no label applies to 1 row with a blank (line 3)" in read(path, tags=True).notes
    assert read(path, tags=True, skip_unlabelled=True).pairs == [("a", ["x"]), ("c", [])]


def test_what_a_tagger_would_reject_is_refused_with_its_line(save, read):
    with pytest.raises(InputError, match="line 3: the row has 101 tags"):
        read(save("text,tags\na,x\nb," + ";".join(map(str, range(101)))), tags=True)
    path = save('{"text": "a", "tags": ["x"], "vector": [1]}', "a.jsonl")
    with pytest.raises(InputError, match=r"line 1: the row has a vector.*--vector ''"):
        read(path, tags=True)
    assert read(path, tags=True, vector=[""]).vectors == [None]


def test_the_separator_can_be_named(save, read):
    path = save('text,tags\na,"cards, loans / bugs"\n')
    assert read(path, tags=True, tag_separator="/").pairs == [("a", ["cards, loans", "bugs"])]


def test_one_hot_columns_beside_others_are_named(save, read):
    path = save("text,day,a,b,vip\none,Mon,1,1,0\ntwo,Tue,0,1,1\n")
    with pytest.raises(InputError, match="several of 0 and 1, with --label"):
        read(path, tags=True)
    for label in (["a", "b"], "3-4"):
        assert read(path, tags=True, label=label).pairs == [("one", ["a", "b"]), ("two", ["b"])]
    with pytest.raises(InputError, match="line 2: a label's column holds 'mon'"):
        read(path, tags=True, label="2-4")


def test_a_list_of_flags_is_not_read_as_the_tags_0_and_1(save, read):
    with pytest.raises(InputError, match=r"line 1.*indicator matrix"):
        read(save('{"text": "my card", "labels": [0, 1, 1]}\n', "flags.jsonl"), tags=True)
