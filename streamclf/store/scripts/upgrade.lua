-- Move a model from an earlier layout to layout ARGV[1], and mark where in the log each earlier one ended.
--
-- A worker of layout 1 checks the layout when the epoch changes, and reads the epoch before it applies a new entry or
-- answers a request that follows one. So a new epoch and an entry that changes nothing make it stop. They also keep
-- a later worker from publishing what it has begun.
local meta, train, report, lease = unpack(KEYS)
local state, layout = redis.call('HMGET', meta, 'format', 'epoch'), tonumber(ARGV[1])
if not state[1] or tonumber(state[1]) >= layout then return 0 end

even_when_full(meta)
local epoch, entry = state[2] .. '+', redis.call('XADD', train, '*', 'op', 'config', 'settings', '{}')
redis.call('HSET', meta, 'format', layout, 'epoch', epoch)
for earlier = tonumber(state[1]), layout - 1 do
  redis.call('HSET', meta, earlier == 1 and 'upgraded' or 'upgraded:' .. earlier, entry)
end
if redis.call('HGET', report, 'epoch') == state[2] then redis.call('HSET', report, 'epoch', epoch) end
-- Nobody looks after the snapshots until it has stopped: it could not read the description of a new one.
redis.call('SET', lease, 'upgrade', 'EX', 3)
return 1
