-- Write what some entries caused, provided that nobody has yet. All of it is written, or none.
--
-- KEYS: meta, counters, review, expiring, audits, claims, the source stream, then the destinations.
-- ARGV: a JSON header, the ids of shared entries, then for each run of entries its field names and its values.
local meta, counters, review, expiring, audits, claims, source = unpack(KEYS, 1, 7)
local REPLY_FLOOR, REPLY_ENTRIES, REPLY_BYTES = 100, 100000, 64 * 1024 * 1024
local header = cjson.decode(ARGV[1])
local ids_end = 1 + header.ids

-- Only the newest audits stay in the review queue, and any that a reviewer is looking at.
local function drop_old_audits()
  local listed = {}
  for request, note in pairs(as_table(redis.call('HGETALL', audits))) do
    local entry, time, sequence = note:match('((%d+)-(%d+))')
    listed[#listed + 1] = {request = request, entry = entry, order = time + math.min(sequence, 999) / 1000}
  end
  table.sort(listed, function(a, b) return a.order < b.order end)
  for i = 1, #listed - header.pending_audits do
    if redis.call('HEXISTS', claims, listed[i].request) == 0 then
      redis.call('XDEL', review, listed[i].entry)
      redis.call('HDEL', audits, listed[i].request)
    end
  end
end

-- There is no rollback, so whatever could fail is checked before the first write.
for index, destination in ipairs(header.destinations) do
  local kind = redis.call('TYPE', KEYS[7 + index]).ok
  if kind ~= 'stream' and kind ~= 'none' then
    if destination.seconds == 0 then return redis.error_reply('WRONGTYPE ' .. KEYS[7 + index] .. ' is not a stream') end
    redis.call('DEL', KEYS[7 + index])
  end
end

if header.ids > 0 then
  -- Requests are shared: they must all be pending still.
  local pending = {}
  for _, row in ipairs(redis.call('XPENDING', source, GROUP, ARGV[2], ARGV[ids_end], 1000000)) do
    pending[row[1]] = true
  end
  for i = 2, ids_end do
    if not pending[ARGV[i]] then return false end
  end
else
  -- Every replica applies the training log: only the first to move the mark writes the outcomes.
  local state = redis.call('HMGET', meta, 'epoch', 'mark')
  if state[1] ~= header.epoch then return false end
  if state[2] ~= header.mark then return state[2] end
end

even_when_full(meta)
local at = ids_end + 1
for index, destination in ipairs(header.destinations) do
  local key = KEYS[7 + index]
  for _, run in ipairs(destination.runs) do
    local width, fields = run[1], {}
    for i = 1, width do fields[2 * i - 1], fields[2 * i] = ARGV[at + i - 1], '' end
    at = at + width
    for _ = 1, run[2] do
      for i = 1, width do fields[2 * i] = ARGV[at + i - 1] end
      at = at + width
      local entry = redis.call('XADD', key, '*', unpack(fields))
      local audit = header.audits and key == review and header.audits[fields[2]]
      if audit then redis.call('HSET', audits, fields[2], entry .. ' ' .. audit) end
    end
  end
  if destination.most > 0 then redis.call('XTRIM', key, 'MAXLEN', destination.most) end
  if destination.seconds > 0 then
    expire(meta, expiring, key, destination.seconds)
    local length = redis.call('XLEN', key)
    if length > REPLY_FLOOR then -- A reply stream in steady use never expires.
      local bytes = bytes_of(key, 5)
      local fitting = math.max(REPLY_FLOOR, math.floor(length * REPLY_BYTES / bytes))
      redis.call('XTRIM', key, 'MAXLEN', '~', math.min(REPLY_ENTRIES, fitting))
    end
  end
end

if header.audits and redis.call('HLEN', audits) > header.pending_audits then drop_old_audits() end
for _, entry in ipairs(header.reviewed) do redis.call('XDEL', review, entry) end
for name, count in pairs(header.counts) do
  local unbounded = name:sub(1, 8) == 'unknown:' -- Senders choose these names.
  if not unbounded or redis.call('HLEN', counters) < 200 or redis.call('HEXISTS', counters, name) == 1 then
    redis.call('HINCRBY', counters, name, count)
  end
end

if header.ids == 0 then
  redis.call('HSET', meta, unpack(header.progress))
  return header.mark
end

for first = 2, ids_end, 4000 do -- Lua unpacks fewer than 8,000 values.
  redis.call('XACK', source, GROUP, unpack(ARGV, first, math.min(first + 3999, ids_end)))
end
-- Record how far everything is acknowledged, so that a lost group can be made again there.
for _, flat in ipairs(redis.call('XINFO', 'GROUPS', source)) do
  local group = as_table(flat)
  if group.name == GROUP then
    local oldest = group.pending > 0 and oldest_pending(source, GROUP)
    redis.call('HSET', meta, 'done:' .. source, oldest and '(' .. oldest or group['last-delivered-id'])
  end
end

local answered = header.counts.answered
if answered then -- All are taken to have waited as long as the oldest.
  local milliseconds = math.min(math.max(0, 1000 * now() - ARGV[2]:match('%d+')), 1000 * 86400)
  local bucket = math.ceil(math.log(math.max(1, milliseconds)) / math.log(2))
  redis.call('HINCRBY', counters, string.format('latency:%d', bucket), answered)
  redis.call('HINCRBY', counters, 'latency_milliseconds', string.format('%d', math.floor(answered * milliseconds)))
end
return 'done'
