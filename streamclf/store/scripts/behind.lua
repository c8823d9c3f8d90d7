-- Whether the entries that wait for the workers in some stream fill a page: ARGV[1] of them, or 4 MiB.
local meta, most = KEYS[1], tonumber(ARGV[1])

local function fills_a_page(stream, start)
  local function read(after, count)
    return redis.call('XRANGE', stream, after and '(' .. after or start, '+', 'COUNT', count)
  end
  local page, bytes = read_page(read, false, most), 0
  for _, entry in ipairs(page) do bytes = bytes + size_of(entry) end
  return #page >= most or bytes >= 4 * 1024 * 1024
end

if fills_a_page(KEYS[2], '(' .. (redis.call('HGET', meta, 'mark') or '0-0')) then return 1 end
for i = 3, #KEYS do
  local group = groups_of(KEYS[i])[GROUP]
  local start = group and (oldest_pending(KEYS[i], GROUP) or '(' .. group['last-delivered-id']) or '-'
  if fills_a_page(KEYS[i], start) then return 1 end
end
return 0
