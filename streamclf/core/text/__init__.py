"""From UTF-8 bytes to numbered features: alphabet, tokens, features, vocabulary, in that order."""
