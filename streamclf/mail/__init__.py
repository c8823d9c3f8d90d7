"""An e-mail message as named fields."""

from email.message import Message

from streamclf.mail.message import FIELDS, MAX_MESSAGE_BYTES, Mail

__all__ = ["FIELDS", "MAX_MESSAGE_BYTES", "parse"]


def parse(message: bytes | str | Message, *, encoding: str = "utf-8") -> dict[str, str | None]:
    r"""The subject, the sender, the readable body, the hosts of its links and the names of its attachments.

    What the message lacks is None. A malformed message gives whatever can be read of it. `encoding` is for text
    whose charset the message does not name.

    >>> fields = parse(b"Subject: =?utf-8?q?Caf=C3=A9?=\nContent-Type: text/html\n\n<a href='http://a.example'>Win</a>")
    >>> fields["subject"], fields["body"], fields["links"]
    ('Café', 'Win', 'a.example')
    """
    return Mail(message, encoding).fields()
