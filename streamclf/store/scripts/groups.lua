-- For each stream: its length, and each group's name, backlog and the id of the oldest entry that it still needs.
local streams = {}
for index, stream in ipairs(KEYS) do
  local length, groups = redis.call('XLEN', stream), {}
  for name, group in pairs(groups_of(stream)) do
    local backlog, unread = backlog_of(stream, group)
    groups[#groups + 1] = {name, backlog, oldest_pending(stream, name) or unread or ''}
  end
  streams[index] = {length, groups}
end
return streams
