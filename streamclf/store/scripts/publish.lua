-- Make an uploaded snapshot visible, in one of three ways:
--   keep     list it;
--   switch   also append the entry at which every replica loads it;
--   begin    make it the base of a new epoch, in place of all other snapshots (their keys follow in KEYS).
-- `extra` is the last switch that the caller knows of; or, when beginning on a new log, the count of entries applied.
local meta, train, listed, expiring, deleted, vectors, vector_queue, chunks = unpack(KEYS, 1, 8)
local way, name, description, chunk_count, epoch, entry, settings, extra, layout, deletion = unpack(ARGV)

if redis.call('HEXISTS', listed, name) == 1 then return 1 end -- A repeat after a lost reply.
if (redis.call('HGET', meta, 'epoch') or '') ~= epoch then return 0 end
if redis.call('HGET', meta, 'format') == '1' then return 0 end -- Its workers could not read this snapshot.
if deletion and (redis.call('GET', deleted) or '') ~= deletion then return 0 end
if redis.call('HLEN', chunks) ~= tonumber(chunk_count) then return 0 end
even_when_full(meta)

local switch = ''
if way == 'begin' then
  for i = 9, #KEYS do redis.call('UNLINK', KEYS[i]) end
  redis.call('UNLINK', listed, vectors, vector_queue)
  redis.call('HDEL', meta, 'switch', 'erased')
  redis.call('HSET', meta, 'format', layout, 'epoch', name, 'settings', settings)
  if extra ~= '' then redis.call('HSET', meta, 'mark', entry, 'mark_count', extra) end
elseif way == 'switch' then
  if (redis.call('HGET', meta, 'switch') or '') ~= extra then return 0 end
  if entry ~= '0-0' and before(entry, extent_of(train)[3]) then return 0 end
  switch = redis.call('XADD', train, '*', 'op', 'switch', 'snapshot', name)
  redis.call('HSET', meta, 'switch', switch, 'settings', settings)
  if cjson.decode(description).kind == 'erase' then
    redis.call('HSET', meta, 'erased', switch)
    redis.call('UNLINK', vectors, vector_queue) -- A vector gives much of its text away.
  end
elseif entry ~= '0-0' then
  if before(entry, redis.call('HGET', meta, 'erased') or '0-0') then -- It may hold a text that was erased since.
    return 0
  end
  -- After a failover the log may not hold the entry that this snapshot ends at.
  local _, _, first, _, last_deleted = unpack(extent_of(train))
  local removed = before(entry, first) or entry == last_deleted
  if not removed and #redis.call('XRANGE', train, entry, entry) == 0 then return 0 end
end
redis.call('PERSIST', chunks)
redis.call('ZREM', expiring, chunks)
redis.call('HSET', listed, name, string.format('%.3f', now()) .. ' ' .. switch .. ' ' .. description)
return 1
