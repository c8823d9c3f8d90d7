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
    "bare.csv": 'text,tags\ncard declined,"[billing, card]"\nhello there,[]\napp crashes,[bug]\n',
    "postgres.csv": 'text,tags\ncard declined,"{billing,""card""}"\nhello there,{}\napp crashes,{bug}\n',
    "tuples.csv": "text,tags\ncard declined,\"('billing', 'card')\"\nhello there,()\napp crashes,\"('bug',)\"\n",
    "sets.csv": "text,tags\ncard declined,\"{'billing', 'card'}\"\nhello there,\napp crashes,{'bug'}\n",
    "commas.txt": "__label__billing,__label__card, card declined\nhello there\n__label__bug; app crashes\n",
    "objects.json": json.dumps([{"text": text, "label": {"choices": tags}} for text, tags in PAIRS]),
    "objects.tsv": "text\tlabel\ncard declined\t{'picked': ['billing', 'card']}\nhello there\t\napp crashes\tbug\n",
    "cats.json": json.dumps(
        [
            {"text": text, "cats": {tag: float(tag in tags) for tag in ("billing", "card", "bug")}}
            for text, tags in PAIRS
        ]
    ),
    "one_name.csv": "Labels,text,Labels,Labels\nbilling,card declined,,card\n,hello there,,\nbug,app crashes,,\n",
    "ticks.csv": "text,billing,card,bug\ncard declined,x,X,\nhello there,,,\napp crashes,,,x\n",
}


@pytest.mark.parametrize("name", SAME)
def test_tags_are_read_however_they_are_written(name, save, read):
    assert read(save(SAME[name], name), tags=True).pairs == PAIRS


@pytest.mark.parametrize(
    "name", ["lists.jsonl", "fasttext.txt", "pandas.csv", "numpy.csv", "one_hot.csv", "cats.json", "objects.tsv"]
)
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


def test_a_row_of_tags_keeps_its_vector(save, read):
    path = save('{"text": "a", "tags": ["x"], "vector": [1]}', "a.jsonl")
    assert read(path, tags=True).vectors == [[1]]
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
    with pytest.raises(InputError, match="line 2: the label 'day' has the value 'Mon'"):
        read(path, tags=True, label="2-4")


def test_a_list_of_flags_is_not_read_as_the_tags_0_and_1(save, read):
    with pytest.raises(InputError, match=r"line 1.*indicator matrix"):
        read(save('{"text": "my card", "labels": [0, 1, 1]}\n', "flags.jsonl"), tags=True)


def cells(*labels):
    return "text\tlabel\n" + "".join(f"words\t{label}\n" for label in labels)


def tags_of(found):
    return [tags for _, tags in found.pairs]


@pytest.mark.parametrize("joiner", ["#", "~~", " ^ "])
def test_a_label_made_of_others_is_split_where_no_name_would_be_written_so(joiner, save, read):
    path = save(cells("late post", "Lost", f"lost{joiner}late post", f"rude{joiner}Lost", "f#"))
    found = read(path, tags=True)
    assert tags_of(found) == [["late post"], ["Lost"], ["Lost", "late post"], ["rude", "Lost"], ["f#"]]
    assert "as 'rude' and 'Lost'" in found.notes
    with pytest.raises(InputError, match=r"line 4: several labels on one row \(lost, late post\).*--method tags"):
        read(path)


@pytest.mark.parametrize(("joiner", "flag"), [(" ", "' '"), ("/", "/"), (" & ", "'&'")])
def test_a_label_that_may_be_one_or_several_is_left_to_the_user(joiner, flag, save, read):
    path = save(cells("sales", "after_care", both := f"sales{joiner}after_care"))
    with pytest.raises(InputError, match=f"line 4: .* made of other tags. Pass --tag-separator {flag} if"):
        read(path, tags=True)
    assert tags_of(read(path, tags=True, tag_separator=flag.strip("'")))[2] == ["sales", "after_care"]
    assert tags_of(read(path, tags=True, tag_separator=";"))[2] == [both]
    assert f"--method tags --tag-separator {flag}" in read(path).notes


@pytest.mark.parametrize(
    "rows",
    [
        [["ice"], ["cream"], ["ice-cream"], ["ice", "salt"]],
        [["ice"], ["cream"], ["ice-cream"], ["olive-oil"], ["sous-vide"]],
        [["[Bug]", "[UI]"], ["[Bug]"]],
        [["1) late", ":)"], ["cards (lost)"]],
        [["c"], ["c#"], ["c++"], ["1"], ["5"], ["1.5"]],
    ],
)
def test_names_that_only_look_joined_or_bracketed_are_kept(rows, save, read):
    assert tags_of(read(save(cells(*map("; ".join, rows))), tags=True)) == rows


def test_tags_that_never_stand_alone_are_pointed_out(save, read):
    assert "If 'vip late' is several" in read(save(cells("vip late", "vip lost")), tags=True).notes


def test_a_tag_that_a_comma_cuts_in_two_is_refused(save, read):
    path = save(cells("fees", "cards (lost, stolen); fees"))
    with pytest.raises(InputError, match=r"line 3: the tag 'cards \(lost' has a bracket.*--tag-separator"):
        read(path, tags=True)
    assert tags_of(read(path, tags=True, tag_separator=";"))[1] == ["cards (lost, stolen)", "fees"]


def test_several_columns_may_hold_a_tag_each(save, read):
    path = save("text,first,second\na,fees,1\nb,,loans\nc,fees,cards\nd,,\n")
    for label in ("2-3", ["first", "second"]):
        assert tags_of(read(path, tags=True, label=label)) == [["fees", "1"], ["loans"], ["fees", "cards"], []]
    with pytest.raises(InputError, match="line 2: several labels"):
        read(path, label="2-3")
    with pytest.raises(InputError, match="--method tags to read them all"):
        read(save(SAME["one_name.csv"]))


@pytest.mark.parametrize("tags", [False, True])
def test_an_odd_cell_among_flags_is_named(tags, save, read):
    with pytest.raises(InputError, match=r"line 4: the label 'fees' has the value '\?'"):
        read(save("words,fees,loans\nhello,1,0\nthere,0,1\nagain,?,0\n"), tags=tags)
    with pytest.raises(InputError, match=r"record 1: the label 'fees' has the value '0\.7'"):
        read(save('{"text": "a", "cats": {"fees": 0.7, "loans": 0}}', "a.json"), tags=tags)


def test_an_object_is_flags_only_if_its_values_are(save, read):
    def labelled(label):
        return read(save(json.dumps([{"text": "a", "label": label}]), "a.json")).pairs[0][1]

    assert labelled({"fees": "0", "loans": "1"}) == "loans"
    for label in ({"value": "yes"}, {"id": 1, "name": "fees"}):
        with pytest.raises(InputError, match=r"is not a name.*dotted name"):
            labelled(label)
