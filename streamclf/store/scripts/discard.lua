-- Delete snapshots (their keys follow in KEYS), and the part of the log and the edits that all the others cover.
local meta, train, listed, edits = unpack(KEYS, 1, 4)
local epoch, expected_count, floor = ARGV[1], tonumber(ARGV[2]), ARGV[3]

if redis.call('HGET', meta, 'epoch') ~= epoch or redis.call('HLEN', listed) ~= expected_count then return 0 end
for i = 4, #ARGV do
  if redis.call('HEXISTS', listed, ARGV[i]) == 0 then return 0 end
end
for i = 4, #ARGV do
  redis.call('HDEL', listed, ARGV[i])
  redis.call('UNLINK', KEYS[i + 1])
end
redis.call('XTRIM', train, 'MINID', floor)
for _, switch in ipairs(redis.call('HKEYS', edits)) do
  if before(switch, floor) then redis.call('HDEL', edits, switch) end
end
return 1
