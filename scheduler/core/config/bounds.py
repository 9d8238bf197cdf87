"""How large a config may be. Together these keep reading quick and each event well inside one Kafka record."""

from typing import Final

MAX_FILE_BYTES: Final = 4 * 1024 * 1024
MAX_CONFIG_BYTES: Final = 700 * 1024  # The bare text is journaled as one request.
MAX_WRAPPERS: Final = 3
MAX_NESTING: Final = 100
MAX_VALUES: Final = 300_000  # With aliases expanded.
CHARS_PER_VALUE: Final = 32  # Long text counts as several values.

MAX_LEVELS: Final = 32  # Of a queue path, root included.
MAX_QUEUES: Final = 20_000
MAX_LIMITS: Final = 50_000
MAX_RULES: Final = 500
MAX_EFFECTIVE_CHARS: Final = 16 * 1024 * 1024  # Inheritance and lists of names multiply what the text holds.

# A stuck application writes about 250 bytes at every back-off, for as long as it is stuck.
MIN_BACKOFF_MS: Final = 1000

MAX_NAME_CHARS: Final = 1024
MAX_QUANTITY_CHARS: Final = 64
MAX_RESOURCE_TYPES: Final = 100
MAX_RESOURCE_NAME_CHARS: Final = 256
MAX_ACL_CHARS: Final = 64 * 1024
MAX_PROPERTY_CHARS: Final = 32 * 1024  # Of one queue, inherited ones included.
MAX_RULE_BYTES: Final = 256 * 1024
MAX_PATTERN_MEMORY: Final = 256 * 1024
