-- Drop the entries that are over ARGV[1] milliseconds old, some at a time. Returns whether more may be due.
--
-- Only the workers' own group holds entries back here, or a forgotten reader would keep texts for ever.
local feedback, time = KEYS[1], now() * 1000

local function oldest_needed(stream)
  if not groups_of(stream)[GROUP] then
    local first = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
    return first and first[1]
  end
  return oldest_pending(stream, GROUP) or select(2, backlog_of(stream))
end

-- A label that came in time must find its request, however long it has waited for a worker.
local waiting = oldest_needed(feedback)
if waiting then time = math.min(time, tonumber(waiting:match('%d+'))) end
local limit, more = string.format('%.0f-0', math.max(0, time - ARGV[1])), 0

for i, stream in ipairs(KEYS) do
  local needed = i <= tonumber(ARGV[2]) and oldest_needed(stream)
  local floor = needed and before(needed, limit) and needed or limit
  if redis.call('XTRIM', stream, 'MINID', '~', floor, 'LIMIT', 10000) > 0 then
    more = 1
  else
    redis.call('XTRIM', stream, 'MINID', floor)
  end
end
return more
