from streamclf.models import Tagger

__all__ = ["Tagger"]
