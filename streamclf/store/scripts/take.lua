-- Take a page of each shared stream for a consumer: new entries, or what it holds after an id.
-- Returns the epoch, whether the log goes on after an entry, and for each stream a page, whether more entries were
-- taken than the page holds, and whether any were pending before.
local meta, train = KEYS[1], KEYS[2]
local consumer, count, position = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local reply = {redis.call('HGET', meta, 'epoch') or '', #redis.call('XRANGE', train, '(' .. position, '+', 'COUNT', 1)}

for i = 3, #KEYS do
  local stream, start = KEYS[i], ARGV[i + 1]
  local function read(after, wanted)
    local from = start == '>' and start or after
    local found = redis.call('XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', wanted, 'STREAMS', stream, from)
    if not found or not found[1] then return {} end
    return (type(found[1]) == 'table' and found[1] or found)[2] -- fakeredis nests it one level less.
  end
  local pending = oldest_pending(stream, GROUP) and 1 or 0
  local page, cut = read_page(read, start, count)
  reply[i] = {page, cut and 1 or 0, pending}
end
return reply
