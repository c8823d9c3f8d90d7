"""What travels on the streams. Nothing here does I/O.

`kinds` defines what users send, and `outcomes` what workers send back. `decoding` and `checking` read the first, and
`outgoing` routes the second.
"""

from streamclf.messages.checking import check
from streamclf.messages.decoding import Entry, Envelope, Form, Rejected, decode, decode_in_chunks
from streamclf.messages.kinds import Feedback, Inbound, Message, Request, Update

__all__ = [
    "Entry",
    "Envelope",
    "Feedback",
    "Form",
    "Inbound",
    "Message",
    "Rejected",
    "Request",
    "Update",
    "check",
    "decode",
    "decode_in_chunks",
]
