-- For each stream: how many items and entries a sample of its newest ARGV[i] entries has, and its oldest id.
local function items_in(fields)
  local packed = as_table(fields).msgpack
  local mark = packed and packed:byte(1) or 0
  if mark >= 0x90 and mark <= 0x9f then return mark - 0x90 end
  if mark == 0xdc and #packed >= 3 then return 256 * packed:byte(2) + packed:byte(3) end
  return 1
end

local found = {}
for index, stream in ipairs(KEYS) do
  local items, entries, bytes, from = 0, 0, 0, '+'
  while entries < math.min(tonumber(ARGV[index]), 64) and bytes < 2 * 1024 * 1024 do
    local entry = redis.call('XREVRANGE', stream, from, '-', 'COUNT', 1)[1]
    if not entry then break end
    items, entries, bytes, from = items + items_in(entry[2]), entries + 1, bytes + #entry[2][2], '(' .. entry[1]
  end
  found[index] = {items, entries, extent_of(stream)[3]}
end
return found
