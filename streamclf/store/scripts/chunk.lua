-- Store one chunk of a snapshot. It expires unless the snapshot is published.
even_when_full(KEYS[1])
redis.call('HSET', KEYS[3], ARGV[1], ARGV[2])
expire(KEYS[1], KEYS[2], KEYS[3], ARGV[3])
