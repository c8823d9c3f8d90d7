-- Take or renew the lease of an existing model. Zero seconds gives it up.
local holder = redis.call('GET', KEYS[2])
if (holder and holder ~= ARGV[1]) or not exists(KEYS[1]) then return 0 end
even_when_full(KEYS[1])
if ARGV[2] == '0' then return redis.call('DEL', KEYS[2]) end
redis.call('SET', KEYS[2], ARGV[1], 'EX', ARGV[2])
return 1
