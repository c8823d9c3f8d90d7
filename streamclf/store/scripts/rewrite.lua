-- Copy a range of a stream, with some entries changed. If the range is open, put the copy in the stream's place.
--
-- KEYS: meta, the stream, its copy.
-- ARGV: the id before the range, its last id or '+', the length that the copy should have, then for each change the
-- entry's id, a count, and that many names and values. A count of 0 drops the entry.
-- Returns the copy's length, or nothing if either key was deleted meanwhile.
local meta, stream, copy = KEYS[1], KEYS[2], KEYS[3]
local after, last, expected = ARGV[1], ARGV[2], tonumber(ARGV[3])
local FEW = 5000

even_when_full(meta)
if not exists(stream) or redis.call('XLEN', copy) ~= expected then
  redis.call('UNLINK', copy)
  return false
end

local changes, at = {}, 4
while at <= #ARGV do
  local count = tonumber(ARGV[at + 1])
  changes[ARGV[at]] = {unpack(ARGV, at + 2, at + 1 + count)}
  at = at + 2 + count
end
for _, entry in ipairs(redis.call('XRANGE', stream, '(' .. after, last)) do
  local fields = changes[entry[1]] or entry[2]
  if #fields > 0 and #fields < 7900 then redis.call('XADD', copy, entry[1], unpack(fields)) end -- Lua's limit.
end
if last ~= '+' then return redis.call('XLEN', copy) end

-- Entries may have left the stream since they were copied. Only short streams lose any from the middle.
local added, _, first, newest = unpack(extent_of(stream))
redis.call('XGROUP', 'CREATE', copy, 'empty', '0', 'MKSTREAM')
redis.call('XGROUP', 'DESTROY', copy, 'empty')
redis.call('XTRIM', copy, 'MINID', first)
if redis.call('XLEN', copy) <= FEW then
  for _, entry in ipairs(redis.call('XRANGE', copy, '-', '+')) do
    if #redis.call('XRANGE', stream, entry[1], entry[1]) == 0 then redis.call('XDEL', copy, entry[1]) end
  end
end
redis.pcall('XSETID', copy, newest, 'ENTRIESADDED', added) -- The demo's fakeredis lacks it, and does without.

for name, group in pairs(groups_of(stream)) do
  redis.call('XGROUP', 'CREATE', copy, name, group['last-delivered-id'], 'ENTRIESREAD', group['entries-read'] or -1)
  for _, pending in ipairs(redis.call('XPENDING', stream, name, '-', '+', group.pending + 1)) do
    local entry, consumer, idle, deliveries = unpack(pending)
    redis.call('XCLAIM', copy, name, consumer, 0, entry, 'IDLE', idle, 'RETRYCOUNT', deliveries, 'FORCE', 'JUSTID')
  end
end

local milliseconds = redis.call('PTTL', stream)
redis.call('UNLINK', stream)
redis.call('RENAME', copy, stream)
if milliseconds > 0 then redis.call('PEXPIRE', stream, milliseconds) end
return 0
