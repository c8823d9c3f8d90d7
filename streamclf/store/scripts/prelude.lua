-- Stream ids stay strings: Lua's numbers cannot hold them.
local function before(a, b)
  local a_time, a_sequence = a:match('(%d+)-(%d+)')
  local b_time, b_sequence = b:match('(%d+)-(%d+)')
  if a_time == b_time then a_time, b_time = a_sequence, b_sequence end
  return #a_time < #b_time or (#a_time == #b_time and a_time < b_time)
end

local function as_table(flat)
  local named = {}
  for i = 1, #flat, 2 do named[flat[i]] = flat[i + 1] end
  return named
end

local function now()
  local time = redis.call('TIME')
  return time[1] + time[2] / 1000000
end

local function exists(key) return redis.call('EXISTS', key) == 1 end

-- A full Redis lets a script run to its end once it has written. Work that leads to trimming must not be refused.
local function even_when_full(meta) redis.call('HDEL', meta, '') end

local function groups_of(stream)
  local groups = {}
  if exists(stream) then
    for _, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
      local group = as_table(flat)
      groups[group.name] = group
    end
  end
  return groups
end

local function oldest_pending(stream, group)
  local summary = redis.call('XPENDING', stream, group)
  return summary[1] > 0 and summary[2]
end

-- How many entries the stream has ever had, how many it has, its first and last ids, and the last id deleted.
local function extent_of(stream)
  if not exists(stream) then return {0, 0, '0-0', '0-0', '0-0'} end
  local info = as_table(redis.call('XINFO', 'STREAM', stream))
  if not info['entries-added'] then error('streamclf needs Redis 7.0 or later, or Valkey', 0) end
  local first = info.length > 0 and info['first-entry'][1] or info['last-generated-id']
  return {info['entries-added'], info.length, first, info['last-generated-id'], info['max-deleted-entry-id']}
end

-- How many entries a group has yet to read or to acknowledge. Redis does not always know; the length bounds it.
local function backlog_of(stream, group)
  local length = redis.call('XLEN', stream)
  group = group or groups_of(stream)[GROUP]
  if not group then return length end
  local unread = redis.call('XRANGE', stream, '(' .. group['last-delivered-id'], '+', 'COUNT', 1)[1]
  return group.pending + (unread and math.max(1, math.min(group.lag or length, length)) or 0), unread and unread[1]
end

local function size_of(entry)
  local size, parts = 0, entry[2] or {}
  for i = 1, #parts do size = size + #parts[i] end
  return size
end

-- A stream's bytes. Where MEMORY is denied, they are estimated from entries at even steps of its time.
local function bytes_of(stream, samples)
  local usage = redis.pcall('MEMORY', 'USAGE', stream, 'SAMPLES', samples)
  if type(usage) ~= 'table' then return usage or 0 end
  local _, length, first, last = unpack(extent_of(stream))
  local start, stop, size, count = tonumber(first:match('%d+')), tonumber(last:match('%d+')), 0, 0
  for step = 0, 15 do
    local from = string.format('%.0f', start + (stop - start) * step / 16)
    for _, entry in ipairs(redis.call('XRANGE', stream, from, '+', 'COUNT', 2)) do
      size, count = size + size_of(entry) + 16, count + 1
    end
  end
  return math.floor(length * size / math.max(1, count))
end

-- Up to `count` entries, ending with the one that passes 4 MiB. Redis reads by count alone, so `read(after, count)` is
-- called for a few at a time. Also returns whether it gave more than the page holds.
local function read_page(read, after, count)
  local page, length, room, step = {}, 0, 4 * 1024 * 1024, 4
  while length < count and room > 0 do
    local wanted, room_before = math.min(step, count - length), room
    local entries = read(after, wanted)
    for i = 1, #entries do
      if room <= 0 then return page, true end
      length, room = length + 1, room - size_of(entries[i])
      page[length] = entries[i]
    end
    if #entries < wanted then break end
    after, step = page[length][1], room_before - room > 256 * 1024 and 1 or math.min(4 * step, 64)
  end
  return page, false
end

-- Have a key deleted in some seconds. The `volatile-` policies evict any key with a time to live, so unless a worker
-- has seen that Redis evicts nothing, the time goes into an index that workers purge.
local function expire(meta, index, key, seconds)
  if redis.call('HGET', meta, 'policy') == 'noeviction' then return redis.call('EXPIRE', key, seconds) end
  redis.call('PERSIST', key)
  redis.call('ZADD', index, now() + seconds, key)
end
