-- Run one command on a key of an existing model, even if Redis is full.
if exists(KEYS[1]) then
  even_when_full(KEYS[1])
  redis.call(ARGV[1], KEYS[2], unpack(ARGV, 2))
end
