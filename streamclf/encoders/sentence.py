"""An encoder by its name alone."""

from streamclf.encoders import open_encoder
from streamclf.settings import Settings


class Encoder:
    def __init__(self, name: str) -> None:
        opened = open_encoder(Settings(encoder=name))[0]
        self.digest, self.dimensions, self.encode = opened.digest, opened.dimensions, opened.encode
