-- For each stream: its length, and each group's name, backlog and the id of the oldest entry that it still needs.
local streams = {}
for index, stream in ipairs(KEYS) do
  local length, groups = redis.call('XLEN', stream), {}
  for name, group in pairs(groups_of(stream)) do
    local unread = redis.call('XRANGE', stream, '(' .. group['last-delivered-id'], '+', 'COUNT', 1)[1]
    -- Redis does not always know the lag. The length bounds it.
    local backlog = group.pending + (unread and math.min(group.lag or length, length) or 0)
    groups[#groups + 1] = {name, backlog, oldest_pending(stream, name) or (unread and unread[1]) or ''}
  end
  streams[index] = {length, groups}
end
return streams
