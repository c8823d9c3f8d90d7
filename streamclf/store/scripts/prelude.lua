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
  local first = info.length > 0 and info['first-entry'][1] or info['last-generated-id']
  return {info['entries-added'], info.length, first, info['last-generated-id'], info['max-deleted-entry-id']}
end

