-- Whether Redis refuses writes for want of memory. The write that is tried changes nothing.
local reply = redis.pcall('SET', KEYS[1], '', 'XX')
return type(reply) == 'table' and reply.err and reply.err:find('OOM') and 1 or 0
