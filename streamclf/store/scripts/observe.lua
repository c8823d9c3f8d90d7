-- Append a summary of requests to the log of the model that answered them. Where room is short, labels come first.
local meta, train, counters = unpack(KEYS)
local state = redis.call('HMGET', meta, 'epoch', 'room')
if state[1] ~= ARGV[1] or (tonumber(state[2] or '') or 1) <= 0 then return end
if type(redis.pcall('XADD', train, '*', unpack(ARGV, 2))) == 'string' then
  redis.call('HINCRBY', counters, 'summaries', 1)
end
