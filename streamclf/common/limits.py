"""The largest inputs that streamclf takes. They are part of the learning algorithm: replicas must agree on them."""

MAX_TEXT_BYTES = 1 << 20
SHORT_TEXT = MAX_TEXT_BYTES // 4  # Characters. Whatever they are, so few are within that limit.
MAX_LABEL_LENGTH = 256
MAX_DESCRIPTION_LENGTH = 2000
MAX_TAGS = 100  # Labels of one example.
MAX_ID_LENGTH = 256
MAX_DIMENSIONS = 4096
MAX_MAGNITUDE = 1e15  # Of a vector's values, so that squared distances stay finite in float32.
