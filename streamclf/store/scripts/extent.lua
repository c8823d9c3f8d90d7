-- Where the training log stands, which model it belongs to, and how far some worker has applied it.
local meta = redis.call('HMGET', KEYS[1], 'epoch', 'mark', 'mark_count')
return {meta[1] or '', meta[2] or '0-0', tonumber(meta[3] or 0), unpack(extent_of(KEYS[2]))}
