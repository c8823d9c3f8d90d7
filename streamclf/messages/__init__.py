"""What travels on the streams, and its limits. Nothing here does I/O."""

from streamclf.messages.decoding import Entry, Envelope, Form, Refusal, decode, decode_in_chunks
from streamclf.messages.kinds import Feedback, Inbound, Lesson, Message, Request, check

__all__ = [
    "Entry",
    "Envelope",
    "Feedback",
    "Form",
    "Inbound",
    "Lesson",
    "Message",
    "Refusal",
    "Request",
    "check",
    "decode",
    "decode_in_chunks",
]
