import base64
import doctest
import email
import email.policy
import time
from email.message import EmailMessage

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamclf import InputError, mail
from streamclf.core.text.items import encode_item

BODY = "您好, café\nsecond line"


def message(charset="utf-8", cte="base64", body=BODY, policy=email.policy.SMTP):
    made = EmailMessage(policy)
    made["From"], made["Subject"] = "José <jose@shop.example>", "发票" * 30 + "déjà"
    made.set_content(body, charset=charset, cte=cte)
    return made


def test_the_docstring_runs():
    assert doctest.testmod(mail) == (0, 2)


@pytest.mark.parametrize("cte", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "gb18030"])
@pytest.mark.parametrize("policy", [email.policy.SMTP, email.policy.default])
def test_what_the_standard_library_writes_is_read_back(charset, cte, policy):
    made = message(charset, cte, policy=policy)
    expected = {"subject": made["Subject"], "sender": made["From"], "body": BODY, "links": None, "attachments": None}
    assert mail.parse(made.as_bytes()) == mail.parse(made) == mail.parse(made.as_string()) == expected


def test_the_body_is_what_a_reader_sees_and_attachments_are_only_named():
    made = message(body="a decoy in plain text")
    made.add_alternative(
        "<html><head><title>no</title><style>p {color: red}</style></head><p>Cheap V<b>i</b>a<!-- x -->gra &amp;\n more"
        '<br><a title="a > b" href="https://bank.example@Evil.example:8080/in?a=1">here</a> or www.shop.example.</p>'
        "<script>alert(1)</script>1 < 2",
        subtype="html",
    )
    made.add_attachment(b"MZ\0", "application", "octet-stream", filename="fäktura.exe")
    made.add_attachment("a text that is attached", filename="notes.txt")
    fields = mail.parse(made.as_bytes())
    assert fields["body"] == "Cheap Viagra & more\nhere or www.shop.example.\n1 < 2"
    assert fields["links"] == "evil.example www.shop.example"
    assert fields["attachments"] == "fäktura.exe\nnotes.txt"


def html_body(markup):
    return mail.parse(f"Content-Type: text/html\n\n{markup}")["body"]


@pytest.mark.parametrize(
    "markup",
    [
        "<!-->buy now",
        "<!--->buy now",
        "<!-- a --!>buy now",
        "<style-a>buy now",
        "<script.>buy now",
        "<p title='<!--'>buy now",
        "<title><!--</title>buy now",
        "<div>" * 2000 + "buy now",
        "buy <i style='DISPLAY : None !important'><b style='display:block'>lunch</b></i>now",
        "buy <i style='display:/**/none'>lunch</i><i hidden>at</i><i style='opacity:0.0'>one</i>now",
        "<p style='visibility:hidden'>lunch <b style='visibility:visible'>buy now</b>",
        "<p style='font-size:0'>lunch<b style='font-size:2em'>at</b><b style='font-size:14px'>buy now</b>",
        "<p style='font:0/0 a'>lunch<font size=3>buy</font><b style='font:bold 9pt a'> now</b>",
        "<p style='font-size:1px'>lunch<p style='font-size:.9em;opacity:.5'>buy now",
        "<p style='display:none;display:block'>buy now",
        "<style>div > .a, #b {display: none} :bad( {display: none}</style><div><p class=a>x<p id=b>y</div>buy now",
        "<style>p {font-size: 12px}</style><p style='font-size:0'>lunch<p>buy now",
        "<style>#a {display: block} p {display: none}</style><p id=a>buy now<p>lunch",
        "<style>p {display: block !important}</style><p style='display:none'>buy now",
        "<style>p {display: none} @media screen {p {display: block}}</style><p>buy now",
        "<style>@media print {p {display: none}}</style><p>buy now",
    ],
    ids=lambda markup: markup[:50],
)
def test_html_gives_the_words_that_a_browser_shows(markup):
    assert html_body(markup) == "buy now"


def test_an_empty_alternative_gives_way_but_a_picture_does_not():
    def read(markup):
        made = message(body="plain words")
        made.add_alternative(markup, subtype="html")
        return mail.parse(made.as_bytes())

    assert read("<div>&nbsp;<br></div><p hidden>x")["body"] == "plain words"
    assert read("<img src='http://pills.example/a.png'>")["body"] is None


@pytest.mark.parametrize(
    ("charset", "text"),
    [("CP932", "請求書①"), ("cp936", "发票"), ("cp949", "똠방"), ("cp874", "ใบเสร็จ"), ("latin-1", "reçu"),
     ("utf-7", "Grüße"), ("cp850", "año"), ("iso-2022-kr", "안녕"), ("iso-2022-jp", "請求書"), ("utf-16le", "héllo")],
)  # fmt: skip
def test_a_charset_is_read_by_any_of_its_names(charset, text):
    data = base64.b64encode(text.encode(charset)).decode()
    head = f"Subject: =?{charset}?b?{data}?=\nContent-Type: text/plain; charset={charset}"
    fields = mail.parse(f"{head}\nContent-Transfer-Encoding: base64\n\n{data}".encode())
    assert (fields["subject"], fields["body"]) == (text, text)


@pytest.mark.parametrize("charset", ["punycode", "idna", "cp037", "utf-32", "unicode_escape", "hex", "é", "a\0"])
def test_a_charset_that_no_mail_program_knows_hides_nothing(charset):
    assert mail.parse(f"Content-Type: text/plain; charset={charset}\n\nbuy\\now".encode())["body"] == "buy\\now"


def test_html_may_name_its_own_charset_unless_the_header_does():
    markup = "<meta charset=koi8-r>счёт"
    assert mail.parse(b"Content-Type: text/html\n\n" + markup.encode("koi8-r"), encoding="cp1252")["body"] == "счёт"
    assert mail.parse(b"Content-Type: text/html; charset=utf-8\n\n" + markup.encode())["body"] == "счёт"
    assert html_body(markup) == "счёт"


def test_a_forwarded_message_is_read_too():
    made = message(body="see below")
    made.add_attachment(message(body="the original"))
    assert mail.parse(made.as_bytes())["body"] == "see below\n\nthe original"


@pytest.mark.parametrize(
    ("raw", "subject", "body"),
    [
        (b"Subject: a\nContent-Type: text/plain; charset=gb2312\n\n" + "镕基".encode("gbk"), "a", "镕基"),
        (b"Subject: caf\xe9\nContent-Type: text/plain; charset=iso-8859-1\n\n\x93hi\x94", "café", "“hi”"),
        (b"Subject: caf\xc3\xa9\nContent-Type: text/plain; charset=no-such\n\ncaf\xc3\xa9", "café", "café"),
        (b"Subject: =?utf-8?b?5Y8=?=\n =?utf-8?b?kQ==?= x\n\nb\xffd", "发 x", "b\ufffdd"),
        (b"Subject: =?utf-8?b?a?= =?bad\n\nbody", "=?utf-8?b?a?= =?bad", "body"),
        (b"Subject: a\nContent-Transfer-Encoding: base64\n\naGVsbG8", "a", "hello"),
        (b"Subject: a\nContent-Transfer-Encoding: BASE64 \n\naGVsbG8=", "a", "hello"),
        (b"Subject: a\nContent-Type: multipart/mixed; boundary=x\n\nno parts", "a", "no parts"),
        (b"Subject: a\nContent-Type: multipart/mixed; boundary=x\n\n--x\n\ncut sho", "a", "cut sho"),
        (b"\xef\xbb\xbfSubject: a\r\n\r\nbody", "a", "body"),
        (b"no headers at all", None, "no headers at all"),
        (b"", None, None),
    ],
)
def test_a_malformed_message_gives_what_can_be_read(raw, subject, body):
    fields = mail.parse(raw)
    assert (fields["subject"], fields["body"]) == (subject, body)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.data())
def test_a_damaged_message_is_always_an_item_that_a_model_takes(data):
    made = message()
    made.add_alternative("<p>hi <a href='http://[::1'>x</a> &#99999999999;</p>", subtype="html")
    made.add_attachment(b"x", "image", "png", filename="é" * 60)
    made.set_boundary("outer")
    made.get_payload(0).set_boundary("inner")
    raw = bytearray(made.as_bytes())
    for _ in range(4):
        start = data.draw(st.integers(0, len(raw)))
        raw[start : start + data.draw(st.integers(0, 9))] = data.draw(st.binary(max_size=3))
    fields = mail.parse(bytes(raw))
    assert all(value is None or value.encode() for value in fields.values())


@pytest.mark.parametrize(
    "raw",
    [
        b"Content-Type: text/html\n\n" + b"<a " * 300_000,
        b"Content-Type: text/html\n\n" + b'<a b="' * 150_000,
        b"Content-Type: text/html\n\n" + b"<!--" * 250_000,
        b"Content-Type: text/html\n\n" + b"<div>" * 100_000,
        b"Content-Type: text/html\n\n<style>" + b"*{opacity:0}" * 30_000 + b"</style>" + b"<p>" * 30_000,
        b"Content-Type: text/plain; charset=utf-7\n\n+2D0-",
        b"Content-Type: text/html\n\n&#" + b"9" * 5000,
        b"Subject: " + b"=?a?q?" * 150_000 + b'\nContent-Type: a/b; c="' + b";" * 500_000,
        b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(2000)),
        "\n\n".join(["Subject: long", "👍" * 400_000]).encode(),
    ],
    ids=range(10),
)
def test_a_huge_or_endless_message_is_read_quickly_and_fits_the_limit(raw):
    start = time.process_time()
    encode_item(mail.parse(raw))
    assert time.process_time() - start < 10


def test_what_is_no_message_is_refused():
    with pytest.raises(InputError, match="not NoneType"):
        mail.parse(None)
