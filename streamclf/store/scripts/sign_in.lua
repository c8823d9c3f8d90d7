-- Record session ARGV[1], which lasts until ARGV[2], and keep the newest ARGV[4]. A removal comes first, after which a
-- full Redis allows the rest.
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[3])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -ARGV[4])
redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1])
