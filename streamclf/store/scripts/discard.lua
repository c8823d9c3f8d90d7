-- Delete snapshots (their keys follow in KEYS), and the part of the log that all the others cover.
local meta, train, listed = KEYS[1], KEYS[2], KEYS[3]
local epoch, expected_count, floor = ARGV[1], tonumber(ARGV[2]), ARGV[3]

if redis.call('HGET', meta, 'epoch') ~= epoch or redis.call('HLEN', listed) ~= expected_count then return 0 end
for i = 4, #ARGV do
  if redis.call('HEXISTS', listed, ARGV[i]) == 0 then return 0 end
end
for i = 4, #ARGV do
  redis.call('HDEL', listed, ARGV[i])
  redis.call('UNLINK', KEYS[i])
end
redis.call('XTRIM', train, 'MINID', floor)
return 1
