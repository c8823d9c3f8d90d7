-- Store one chunk of a snapshot. It expires unless the snapshot is published.
even_when_full(KEYS[1])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
redis.call('EXPIRE', KEYS[2], ARGV[3])
