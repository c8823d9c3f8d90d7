-- Make an uploaded snapshot visible, in one of four ways:
--   keep     list it;
--   switch   also append the entry at which every replica loads it, and record the `edit` that made it;
--   replace  give its content and description to the listed snapshot named `extra` (whose key follows in KEYS);
--   begin    make it the base of a new epoch, in place of all other snapshots (their keys follow in KEYS).
-- Else `extra` is the last switch that the caller knows of; or, on beginning a new log, the count of entries applied.
local meta, train, listed, edits, expiring, deleted, vectors, vector_queue, chunks = unpack(KEYS, 1, 9)
local way, name, description, chunk_count, epoch, entry, settings, extra, layout, edit, deletion = unpack(ARGV)

if redis.call('HEXISTS', listed, name) == 1 then return 1 end -- A repeat after a lost reply.
if (redis.call('HGET', meta, 'epoch') or '') ~= epoch then return 0 end
if (redis.call('HGET', meta, 'format') or layout) ~= layout then return 0 end -- Its workers could not read this snapshot.
if deletion and (redis.call('GET', deleted) or '') ~= deletion then return 0 end
if redis.call('HLEN', chunks) ~= tonumber(chunk_count) then return 0 end
even_when_full(meta)

local time, switch = string.format('%.3f', now()), ''
if way == 'replace' then
  local former = redis.call('HGET', listed, extra)
  if not former then return 0 end
  name, time, switch = extra, former:match('(%S+) (%S*) ')
  redis.call('UNLINK', KEYS[10])
  redis.call('PERSIST', chunks)
  redis.call('RENAME', chunks, KEYS[10])
elseif way == 'begin' then
  for i = 10, #KEYS do redis.call('UNLINK', KEYS[i]) end
  redis.call('UNLINK', listed, edits, vectors, vector_queue)
  redis.call('HDEL', meta, 'switch', 'erased')
  redis.call('HSET', meta, 'format', layout, 'epoch', name, 'settings', settings)
  if extra ~= '' then redis.call('HSET', meta, 'mark', entry, 'mark_count', extra) end
elseif way == 'switch' then
  if (redis.call('HGET', meta, 'switch') or '') ~= extra then return 0 end
  if entry ~= '0-0' and before(entry, extent_of(train)[3]) then return 0 end
  switch = redis.call('XADD', train, '*', 'op', 'switch', 'snapshot', name)
  redis.call('HSET', meta, 'switch', switch, 'settings', settings)
  redis.call('HSET', edits, switch, edit)
  if cjson.decode(description).kind == 'erase' then
    redis.call('HSET', meta, 'erased', switch)
    redis.call('UNLINK', vectors, vector_queue) -- A vector gives much of its text away.
  end
elseif entry ~= '0-0' then
  if before(entry, redis.call('HGET', meta, 'erased') or '0-0') then -- It may hold a text that was erased since.
    return 0
  end
  -- After a failover the log may not hold the entry that this snapshot ends at.
  local _, length, first, _, last_deleted = unpack(extent_of(train))
  local removed = before(entry, first) or entry == last_deleted or (length == 0 and entry == first)
  if not removed and #redis.call('XRANGE', train, entry, entry) == 0 then return 0 end
end
redis.call('PERSIST', chunks)
redis.call('ZREM', expiring, chunks)
redis.call('HSET', listed, name, time .. ' ' .. switch .. ' ' .. description)
return 1
