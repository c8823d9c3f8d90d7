-- Set fields of an existing model's description.
if exists(KEYS[1]) then
  even_when_full(KEYS[1])
  redis.call('HSET', KEYS[1], unpack(ARGV))
end
