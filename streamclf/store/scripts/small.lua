-- Whether the streams are so small in all that any page of them may be read without counting its bytes.
local bytes = 0
for _, stream in ipairs(KEYS) do
  if redis.call('XLEN', stream) > 500000 then return 0 end -- Measuring it would take too long.
  local usage = redis.pcall('MEMORY', 'USAGE', stream, 'SAMPLES', 0)
  if type(usage) == 'table' then return 0 end
  bytes = bytes + (usage or 0)
end
return bytes <= 32 * 1024 * 1024 and 1 or 0
