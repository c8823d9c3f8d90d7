-- Make sure that each stream has the group ARGV[1]. A lost one resumes after what it had acknowledged.
if ARGV[2] and not exists(KEYS[1]) then return end -- A worker must leave no key of a deleted model.
even_when_full(KEYS[1])
for i = 2, #KEYS do
  local stream = KEYS[i]
  if not groups_of(stream)[ARGV[1]] then
    local done = redis.call('HGET', KEYS[1], 'done:' .. stream)
    local last = done and redis.call('XREVRANGE', stream, done, '-', 'COUNT', 1)[1]
    redis.call('XGROUP', 'CREATE', stream, ARGV[1], last and last[1] or '0', 'MKSTREAM')
  end
end
