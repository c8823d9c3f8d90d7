-- Append an entry once, however often the call is repeated. A sender numbers its writes and makes one at a time.
local stream, sent = KEYS[1], KEYS[2]
local number, seconds = ARGV[1], ARGV[2]

local last_number, last_entry = (redis.call('GET', sent) or '0 0-0'):match('(%d+) (.+)')
if tonumber(number) <= tonumber(last_number) then return last_entry end
local entry = redis.call('XADD', stream, '*', 'msgpack', ARGV[3])
redis.call('SET', sent, number .. ' ' .. entry, 'EX', seconds)
return entry
