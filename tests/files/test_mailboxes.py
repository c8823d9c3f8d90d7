import bz2
import gzip
import lzma
import mailbox
from email.message import EmailMessage

import pytest

from streamclf import InputError

MAIL = {"ham": ["Lunch?\nFrom here on, 午饭\n\nFrom me to you\nPS: soon", "Minutes"], "spam": ["You won, café"]}


def message(body):
    made = EmailMessage()
    made["From"], made["Subject"] = "ann@example.com", "Hello"
    made.set_content(body, cte="8bit" if "From" in body else "base64")
    return made


def as_files(root, label, suffix=".eml"):
    (root / label).mkdir()
    for number, body in enumerate(MAIL[label]):
        (root / label / f"{number}{suffix}").write_bytes(message(body).as_bytes())


def fill(box, label):
    for body in MAIL[label]:
        box.add(message(body))
    box.close()


def in_maildir(root, label):
    fill(mailbox.Maildir(root / label), label)
    (root / label / "dovecot.index").write_bytes(b"\0\xff")
    (root / label / "tmp" / "unfinished").write_bytes(message("half").as_bytes())


def in_mbox_in_folder(root, label):
    (root / f"{label}.mbox").mkdir()
    fill(mailbox.mbox(root / f"{label}.mbox" / "mbox"), label)


LAYOUTS = {
    "eml": as_files,
    "no extension": lambda root, label: as_files(root, label, ""),
    "mbox": lambda root, label: fill(mailbox.mbox(root / f"{label}.mbox"), label),
    "mbox with no extension": lambda root, label: fill(mailbox.mbox(root / label), label),
    "mbox in a folder": in_mbox_in_folder,
    "maildir": in_maildir,
}


def bodies(found):
    return sorted((label, fields["body"]) for fields, label in found.pairs)


@pytest.mark.parametrize("store", LAYOUTS.values(), ids=LAYOUTS)
def test_a_mailbox_for_each_label_is_read_into_fields(store, tmp_path, read):
    for label in MAIL:
        store(tmp_path, label)
    found = read(tmp_path)
    assert bodies(found) == sorted((label, body) for label in MAIL for body in MAIL[label])
    assert found.pairs[-1][0] == {"subject": "Hello", "sender": "ann@example.com", "body": "You won, café"}


def test_the_folders_of_a_maildir_are_labels_beside_its_inbox(tmp_path, read):
    inbox = mailbox.Maildir(tmp_path / "mail")
    fill(inbox, "ham")
    with pytest.raises(InputError, match=r"one mailbox.*--label-all"):
        read(tmp_path / "mail")
    fill(inbox.add_folder("Junk"), "spam")
    assert read(tmp_path / "mail").examples.counts == {"INBOX": 2, "Junk": 1}


def test_one_mailbox_takes_its_label_from_a_flag(tmp_path, save, read, texts):
    fill(mailbox.mbox(tmp_path / "inbox"), "ham")
    path = save(gzip.compress((tmp_path / "inbox").read_bytes().replace(b"\n>From", b"\nFrom")), "unescaped")
    with pytest.raises(InputError, match="--label-all"):
        read(path)
    assert bodies(read(path, label_all="ham")) == [("ham", body) for body in MAIL["ham"]]
    assert texts(path, text=["body"]) == MAIL["ham"]
    assert texts(path, field=["subject"]) == [{"subject": "Hello"}] * 2


def test_a_malformed_message_does_not_cost_the_rest(tmp_path, save, read):
    for label in MAIL:
        as_files(tmp_path, label, "")
    save(b"\xff\xfe junk", "spam/junk")
    save(b"", "spam/empty.eml")
    save(b"Content-Type: image/png\n\n\x89", "spam/odd.eml")
    found = read(tmp_path)
    assert found.examples.counts == {"ham": 2, "spam": 2}
    assert "Skipped 2 rows with no text (file spam/empty.eml, spam/odd.eml)" in found.notes


def test_a_few_messages_among_plain_texts_are_decoded(tmp_path, save, read):
    for name in ("a/1.txt", "a/2.txt", "b/1.txt"):
        save("Subject: only one header\nplain", name)
    save(message("You won").as_bytes(), "b/2.eml")
    assert read(tmp_path).pairs[2:] == [("Subject: only one header\nplain", "b"), ("Hello\nYou won", "b")]


@pytest.mark.parametrize(("end", "encoding"), [("\r", "utf-8"), ("\r\n", "utf-8"), ("\r\n", "utf-16")])
def test_mail_is_read_whatever_its_line_ends_and_width(save, texts, end, encoding):
    plain = "From: ann@example.com\nSubject: Hello\n there\n\nLunch, café?\nAt one\n"
    quoted = "From: bo@example.com\nContent-Transfer-Encoding: quoted-printable\n\nYou w=\non\n>From me\n"
    mbox = "\n".join(f"From ann@example.com Mon Jan  5 10:00:00 2026\n{each}" for each in (plain, quoted))
    expected = ["Hello there\nLunch, café?\nAt one", "You won\nFrom me"]
    for content, count in (plain, 1), (mbox, 2):
        path = save(content.replace("\n", end).encode(encoding), "inbox")
        assert texts(path, text=["subject", "body"], encoding=encoding) == expected[:count]


def mbox(*headers):
    """A message with each of these headers. Its body is its number."""
    start = "From - Tue Jan  6 09:00:00 2026\nFrom: ann@example.com\n"
    return "".join(f"{start}{header}\n\nnumber {number}\n\n" for number, header in enumerate(headers))


@pytest.mark.parametrize("block", [150, 151, 1 << 16])
def test_an_mbox_is_split_the_same_wherever_its_blocks_end(block, save, texts, monkeypatch):
    monkeypatch.setattr("streamclf.files.mailboxes._HEAD_BYTES", block)
    path = save(mbox(*(f"To: {'x' * length}" for length in range(100))), "inbox")
    assert texts(path, text=["body"]) == [f"number {number}" for number in range(100)]


def test_messages_marked_as_deleted_are_left_out(tmp_path, save, read):
    kept = ["X-Mozilla-Status: 8005", "X-Mozilla-Status2: 10010000", "X-Status: AF", "X-Status: Delivered"]
    save(mbox(*kept, "X-Mozilla-Status: 001b", "X-Mozilla-Status2: 00210000", "X-Status: AD"), "Work")
    for name in ("1.host;2,S", "2.host;2,FST", "3.T.host"):
        save(message(name).as_bytes(), f"Home/cur/{name}")
    found = read(tmp_path)
    assert found.examples.counts == {"Work": 4, "Home": 2}
    assert "Left out 4 messages marked as deleted" in found.notes


def test_each_mailbox_of_thunderbird_is_a_label(tmp_path, save, read):
    for name in ("Work", "Work.sbd/Bills", "Work.sbd/Done", "Home.sbd/Done", "Home.sbd/Done.sbd/2025"):
        save(mbox(f"Subject: {name}"), name)
    for name in ("Home", "Drafts", "Sent", "popstate.dat", "filterlog.html", "Work.msf", "Work.sbd/junklog.html"):
        save(b"\xff" * ("." in name), name)
    found = read(tmp_path)
    assert set(found.examples.counts) == {"Work", "Bills", "Work/Done", "Home/Done", "2025"}
    assert "hold no e-mail: Drafts, Home" in found.notes


def test_the_names_of_imap_folders_are_decoded(tmp_path, read):
    inbox = mailbox.Maildir(tmp_path / "mail")
    for name in ("Gel&APY-scht", "&U,BTFw-", "R&-D", "Q&A-list", "C++"):
        fill(inbox.add_folder(name), "spam")
    assert set(read(tmp_path / "mail").examples.counts) == {"Gelöscht", "台北", "R&D", "Q&A-list", "C++"}


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_mail_is_read_or_named_as_damaged(suffix, packer, tmp_path, save, read):
    save(packer.compress(message("hello").as_bytes()), "ham/cur/1")
    path = save(packed := packer.compress(mbox("Subject: a").encode()), f"spam.mbox.{suffix}")
    assert bodies(read(tmp_path)) == [("ham", "hello"), ("spam", "number 0")]
    for damaged in (packed[:-9], packed[:20] + bytes(20) + packed[40:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged or unfinished"):
            read(tmp_path)


def test_a_message_has_the_same_id_each_time_and_shares_it_with_no_other(save, read):
    path = save(mbox(*["Message-ID: <1@a.example>"] * 2, "To: x", "To: x", f"Message-ID: {'x' * 300}"), "inbox")
    ids = read(path, label_all="spam").ids
    assert (ids[0], len(set(ids) - {None})) == ("<1@a.example>", 5)
    assert read(path, label_all="ham").ids == ids


@pytest.mark.parametrize("space", [b"\xc2\xa0", b" "])
def test_no_break_spaces_in_an_mbox_hide_neither_its_messages_nor_their_types(save, texts, space):
    one = b"From - Mon Jan 5 10:00:00 2026\nSubject: Hi\nContent-Type: text/html\n\n<b>one</b>\nFrom me too\nPS: 1\n\n"
    found = texts(save((one * 2).replace(b" ", space), "a.mbox"), text=["subject", "body"])
    assert [text.split() for text in found] == [["Hi", "one", "From", "me", "too", "PS:", "1"]] * 2


def test_an_mbox_that_cannot_be_split_is_not_taken_for_one_message(save, texts):
    with pytest.raises(InputError, match="is no mbox"):
        texts(save("My export\n\nFrom - 10:00\nSubject: a\n\none\n\nFrom - 10:01\nSubject: b\n\ntwo\n", "a.mbox"))
