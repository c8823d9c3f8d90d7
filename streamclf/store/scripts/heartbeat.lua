-- Record a worker's progress, forget old records, and publish the model's report unless a newer one is there.
local meta, workers, report = unpack(KEYS)
local name, beat, seconds, epoch, count, content = unpack(ARGV)

if not exists(meta) then return 1 end
even_when_full(meta)
if content ~= '' then redis.call('HDEL', meta, 'failure') end
local time = now()
redis.call('HSET', workers, name, string.format('%.3f', time + seconds) .. ' ' .. beat)
for other, record in pairs(as_table(redis.call('HGETALL', workers))) do
  if tonumber(record:match('%S+')) < time then redis.call('HDEL', workers, other) end
end

local published = redis.call('HMGET', report, 'epoch', 'count')
local current = published[1] == epoch and tonumber(published[2]) >= tonumber(count)
local state = redis.call('HMGET', meta, 'epoch', 'mark_count')
if current or state[1] ~= epoch then return 1 end
-- A replica past the mark has applied entries that Redis has since lost.
if content == '' or tonumber(count) > tonumber(state[2]) then return 0 end
redis.call('HSET', report, 'epoch', epoch, 'count', count, 'content', content)
return 1
