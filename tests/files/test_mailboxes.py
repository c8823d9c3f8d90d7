import gzip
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
