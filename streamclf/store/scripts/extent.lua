-- Where the training log stands and which model it belongs to. Then, if asked for, the entry ARGV[1] and those after it.
local meta, train, deleted = unpack(KEYS)
local state = redis.call('HMGET', meta, 'format', 'upgraded', 'epoch', 'mark', 'mark_count', 'upgraded:2', 'taught')
local extent = {
  tonumber(state[1] or 0), (state[2] or '0-0') .. ' ' .. (state[6] or '0-0'), redis.call('GET', deleted) or '',
  state[3] or '', state[4] or '0-0', tonumber(state[5] or 0), state[7] or state[4] or '0-0', unpack(extent_of(train))
}
if not ARGV[1] then return extent end

local function read(after, count) return redis.call('XRANGE', train, '(' .. after, '+', 'COUNT', count) end
return {extent, redis.call('XRANGE', train, ARGV[1], ARGV[1]), (read_page(read, ARGV[1], tonumber(ARGV[2])))}
