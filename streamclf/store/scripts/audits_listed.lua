-- Record that the audits of the requests in ARGV have been handed to someone who works through the queue.
local audits = KEYS[1]
even_when_full(audits)
for _, request in ipairs(ARGV) do
  local note = redis.call('HGET', audits, request)
  if note and not note:find(' listed') then redis.call('HSET', audits, request, note .. ' listed') end
end
