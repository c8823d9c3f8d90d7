-- Record that a worker lives, forget those that do not, and publish the model's report unless a newer one is there.
local meta, workers, report, lease = unpack(KEYS)
local name, beat, seconds, epoch, count, content = unpack(ARGV)

even_when_full(meta)
local time = now()
redis.call('HSET', workers, name, string.format('%.3f', time + seconds) .. ' ' .. beat)
-- A large model can be slow to give its first chunk, so the lease lives as long as its holder.
if redis.call('GET', lease) == name then redis.call('EXPIRE', lease, seconds) end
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
