-- Delete a model's keys. A new token in `deleted` tells workers that their copies are not to be put back.
local deleted, meta, listed = KEYS[1], KEYS[2], KEYS[3]
local prefix = meta:sub(1, -#'meta' - 1)

local count = 0
for _, name in ipairs(redis.call('HKEYS', listed)) do -- One may have been published since the keys were listed.
  redis.call('UNLINK', prefix .. 'snapshot:' .. name)
end
for i = 2, #KEYS do count = count + redis.call('UNLINK', KEYS[i]) end
if count > 0 then redis.call('SET', deleted, ARGV[1]) end
return count
