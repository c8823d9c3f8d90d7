-- Record that session ARGV[1], which would last until ARGV[2], has ended. A full Redis must not keep it open.
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[3])
redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1])
