-- Move a model from layout 1 to layout ARGV[1].
--
-- A worker of layout 1 checks the layout when the epoch changes, and reads the epoch before it applies a new entry or
-- answers a request that follows one. So a new epoch and an entry that changes nothing make it stop.
local meta, train, report, lease = unpack(KEYS)
local state = redis.call('HMGET', meta, 'format', 'epoch')
if state[1] ~= '1' then return 0 end

even_when_full(meta)
local epoch, entry = state[2] .. '+', redis.call('XADD', train, '*', 'op', 'config', 'settings', '{}')
redis.call('HSET', meta, 'format', ARGV[1], 'epoch', epoch, 'upgraded', entry)
if redis.call('HGET', report, 'epoch') == state[2] then redis.call('HSET', report, 'epoch', epoch) end
-- Nobody looks after the snapshots until it has stopped: it could not read the description of a new one.
redis.call('SET', lease, 'upgrade', 'EX', 3)
return 1
