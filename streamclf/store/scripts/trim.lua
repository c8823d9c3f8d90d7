-- Drop up to a number of each stream's oldest entries, but none that a group has yet to read or to acknowledge.
-- Also dismiss our own consumers that have been silent for ARGV[1] milliseconds and hold nothing.
local function trim(stream, excess, needs_group)
  local groups, floor = groups_of(stream), nil
  for name in pairs(groups) do
    for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', stream, name)) do
      local consumer = as_table(flat)
      local ours = name == GROUP or consumer.name:sub(1, 10) == 'streamclf-'
      if ours and consumer.pending == 0 and consumer.idle > tonumber(ARGV[1]) then
        redis.call('XGROUP', 'DELCONSUMER', stream, name, consumer.name)
      end
    end
  end
  if excess <= 0 or (needs_group and not groups[GROUP]) then return 0 end

  for name, group in pairs(groups) do
    local needed = oldest_pending(stream, name) or group['last-delivered-id']
    if not floor or before(needed, floor) then floor = needed end
  end
  if not floor then return redis.call('XTRIM', stream, 'MAXLEN', math.max(0, redis.call('XLEN', stream) - excess)) end
  return redis.call('XTRIM', stream, 'MINID', '~', floor, 'LIMIT', excess)
end

local dropped = 0
for i, stream in ipairs(KEYS) do dropped = dropped + trim(stream, tonumber(ARGV[2 * i]), ARGV[2 * i + 1] == '1') end
return dropped
