-- One step of replacing a stream by a changed copy. No step takes long, however large the stream and its groups are.
--
-- KEYS: meta, the stream, its copy, and where the stream lies once it has been replaced.
-- ARGV: the step, the length that the copy should have, the id to go on after, then the step's own arguments.
-- Returns the copy's length and the id reached, if the step has more to do. Or nothing, if a key was deleted meanwhile.
local meta, stream, copy, old = unpack(KEYS)
local step, length, after = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local PAGE, PAGE_BYTES, FEW, WIDEST = 500, 4 * 1024 * 1024, 5000, 7900 -- Lua unpacks fewer than 8,000 values.

local function is_few(name, group) return name == GROUP or group.pending <= FEW end

local function pending_after(key, name, id, count) return redis.call('XPENDING', key, name, '(' .. id, '+', count) end

-- Copies a page of the entries up to `last`. Returns the id reached if there are more, and any that is too wide to copy.
local function copy_entries(last, changes)
  local bytes = 0
  for _ = 1, PAGE do
    local entry = redis.call('XRANGE', stream, '(' .. after, last, 'COUNT', 1)[1]
    if not entry then return false end
    local fields = changes[entry[1]] or entry[2]
    if #fields > WIDEST then return after, entry end
    redis.call('XADD', copy, entry[1], unpack(fields))
    after, bytes = entry[1], bytes + size_of(entry)
    if bytes > PAGE_BYTES then break end
  end
  return after
end

-- Makes entries pending in the copy as they are in the stream.
local function carry_over(name, rows)
  for _, row in ipairs(rows) do
    local entry, consumer, idle, deliveries = unpack(row)
    if deliveries > 2 ^ 53 then deliveries = '9223372036854775807' end -- XNACK FATAL sets this, and Lua rounds it.
    if idle >= 0 then
      redis.call('XCLAIM', copy, name, consumer, 0, entry, 'IDLE', idle, 'RETRYCOUNT', deliveries, 'FORCE', 'JUSTID')
    else -- XNACK has taken it from its consumer.
      redis.call('XNACK', copy, name, 'FAIL', 'IDS', 1, entry, 'RETRYCOUNT', deliveries, 'FORCE')
    end
  end
end

local function add_group(name) redis.pcall('XGROUP', 'CREATE', copy, name, '0', 'MKSTREAM') end

-- Entries may have left the stream since they were copied, mostly from near its start.
local function copy_extent()
  local added, held, first, newest, deleted = unpack(extent_of(stream))
  add_group('')
  redis.call('XGROUP', 'DESTROY', copy, '')
  redis.call('XTRIM', copy, unpack(held > 0 and {'MINID', first} or {'MAXLEN', 0}))
  for _, entry in ipairs(redis.call('XLEN', copy) > held and redis.call('XRANGE', copy, '-', '+', 'COUNT', FEW) or {}) do
    if #redis.call('XRANGE', stream, entry[1], entry[1]) == 0 then redis.call('XDEL', copy, entry[1]) end
  end
  -- A group's lag follows from these. The demo's fakeredis lacks the command, and does without.
  redis.pcall('XSETID', copy, newest, 'ENTRIESADDED', added, 'MAXDELETEDID', deleted)
end

local function copy_groups()
  local groups = groups_of(stream)
  for name in pairs(groups_of(copy)) do
    if not groups[name] or is_few(name, groups[name]) then redis.call('XGROUP', 'DESTROY', copy, name) end
  end
  for name, group in pairs(groups) do
    add_group(name)
    redis.call('XGROUP', 'SETID', copy, name, group['last-delivered-id'], 'ENTRIESREAD', group['entries-read'] or -1)
    carry_over(name, pending_after(stream, name, redis.call('XPENDING', copy, name)[3] or '0-0', group.pending + 1))
  end
end

local steps = {}

-- Arguments: the last id, then for each changed entry its id, a count, and that many names and values.
function steps.entries()
  local changes, at = {}, 5
  while at <= #ARGV do
    local count = tonumber(ARGV[at + 1])
    changes[ARGV[at]] = {unpack(ARGV, at + 2, at + 1 + count)}
    at = at + 2 + count
  end
  return copy_entries(ARGV[4], changes)
end

-- Carries over a page of a group's long list of pending entries. A short one is left to `replace`.
function steps.pending(name)
  local group = groups_of(stream)[name]
  if not group or is_few(name, group) then return false end
  local rows = pending_after(stream, name, after, PAGE)
  add_group(name)
  carry_over(name, rows)
  return #rows == PAGE and rows[PAGE][1]
end

function steps.replace()
  local reached, too_wide = copy_entries('+', {})
  if reached then return reached, too_wide end
  copy_extent()
  copy_groups()
  local milliseconds = redis.call('PTTL', stream)
  redis.call('RENAME', stream, old)
  redis.call('RENAME', copy, stream)
  if milliseconds > 0 then redis.call('PEXPIRE', stream, milliseconds) end
end

-- Repeats the acknowledgements that came while a long list was being carried over.
function steps.acknowledge(name)
  local former = groups_of(old)[name]
  if not former or name == GROUP or not groups_of(stream)[name] then return false end
  local rows = redis.call('XPENDING', stream, name, '(' .. after, former['last-delivered-id'], PAGE)
  for _, row in ipairs(rows) do
    if #redis.call('XPENDING', old, name, row[1], row[1], 1) == 0 then redis.call('XACK', stream, name, row[1]) end
  end
  return #rows == PAGE and rows[PAGE][1]
end

even_when_full(meta)
if not exists(stream) or redis.call('XLEN', copy) ~= length then return false end
if step == 'inspect' then -- Returns how many entries the stream has lost, and its groups.
  local extent = extent_of(stream)
  return {extent[1] - extent[2], redis.call('XINFO', 'GROUPS', stream)}
end
local reached, too_wide = steps[step](ARGV[4])
return {redis.call('XLEN', copy), reached or false, too_wide}
