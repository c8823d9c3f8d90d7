"""Pretrained encoders, which turn a text into a vector: transformers, and static tables of token vectors.

A text's vector has the same bits whatever else is in the batch and however many cores there are, so replicas agree.
Importing this package needs no optional library. Opening an encoder needs the extra `encoder`.
"""

import os
from typing import TYPE_CHECKING

from streamclf.errors import InputError, StreamclfError
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.core.encoders.encoder import Encoder

__all__ = ["open_encoder"]


def open_encoder(settings: Settings) -> tuple["Encoder", Settings]:
    """The encoder that the settings name, and the settings with its digest and revision filled in where empty.

    If they hold a digest, only that encoder is accepted, wherever it now lies.
    """
    # Both libraries read these once, as they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    name, digest = settings.encoder, settings.encoder_digest
    try:
        from streamclf.core.encoders.files import locate
        from streamclf.core.encoders.loading import shared_encoder

        files = locate(name, settings.encoder_revision)
        encoder = shared_encoder(files)
    except ModuleNotFoundError as error:
        raise StreamclfError(
            f"An encoder needs {error.name}. Install it with: pip install 'streamclf[encoder]'"
        ) from None
    except Exception as error:  # The libraries raise types of their own, some of them plain Exception.
        raise InputError(f"Cannot load the encoder {name!r}: {' '.join(str(error).split())}", "bad_encoder") from error
    if digest and not encoder.has_digest(digest):
        raise InputError(
            f"The encoder {name!r} is not the one that this model learnt with. "
            "Set encoder to a folder or a Hugging Face name that holds that one.",
            "bad_encoder",
        )
    revision = settings.encoder_revision or files.revision
    return encoder, settings.changed(encoder_digest=digest or encoder.digest, encoder_revision=revision)
