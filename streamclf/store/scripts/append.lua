-- Append an entry once, however often the call is repeated. A sender numbers its writes and makes one at a time.
local meta, expiring, stream, sent = unpack(KEYS)
local number, seconds, packed = unpack(ARGV)

local last_number, last_entry = (redis.call('GET', sent) or '0 0-0'):match('(%d+) (.+)')
if tonumber(number) <= tonumber(last_number) then return last_entry end

-- Labels stop a little before Redis is full, and requests go on even then, so that the model keeps answering.
local state = redis.call('HMGET', meta, 'room', 'problem')
local room, problem, is_request = tonumber(state[1] or ''), state[2] or '', stream:sub(-#':predict') == ':predict'
if room and room <= 0 then
  if not is_request then return redis.error_reply('NOROOM ' .. problem) end
  if backlog_of(stream) < 100 then even_when_full(meta) end
end

local entry = redis.call('XADD', stream, '*', 'msgpack', packed)
-- Redis's allocator adds up to a quarter.
if room and not is_request then redis.call('HINCRBY', meta, 'room', -math.ceil(1.25 * #packed)) end
redis.call('SET', sent, number .. ' ' .. entry)
expire(meta, expiring, sent, seconds)
return entry
