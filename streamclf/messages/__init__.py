"""What travels on the streams. Nothing here does I/O.

`kinds` defines what users send, and `outcomes` what workers send back. `decoding`, `tables` and `checking` read the
first, and `outgoing` routes the second.
"""

from streamclf.messages.checking import check
from streamclf.messages.decoding import Entry, Envelope, Form, Rejected, decode
from streamclf.messages.kinds import Feedback, Inbound, Message, Request, Update
from streamclf.messages.tables import Chunk, Table, decode_in_chunks

__all__ = [
    "Chunk",
    "Entry",
    "Envelope",
    "Feedback",
    "Form",
    "Inbound",
    "Message",
    "Rejected",
    "Request",
    "Table",
    "Update",
    "check",
    "decode",
    "decode_in_chunks",
]
