-- Record that a worker lives, forget those that have been silent for ARGV[3] seconds, and return the time and the rest.
local workers, name, record, seconds = KEYS[1], ARGV[1], ARGV[2], tonumber(ARGV[3])
even_when_full(workers)
local time = now()
redis.call('HSET', workers, name, string.format('%.3f', time) .. ' ' .. record)
for other, said in pairs(as_table(redis.call('HGETALL', workers))) do
  if tonumber(said:match('%S+')) < time - seconds then redis.call('HDEL', workers, other) end
end
return {redis.call('HVALS', workers), redis.call('TIME')}
