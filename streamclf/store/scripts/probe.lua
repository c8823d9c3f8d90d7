-- What a model holds for its workers, found without reading a message. See catalog.Work.
local meta, report, jobs, train, predict, feedback, deleted = unpack(KEYS)
local state = redis.call('HMGET', meta, 'epoch', 'mark_count', 'format', 'bytes')
local function flag(condition) return condition and 1 or 0 end

if not state[1] then
  local sent = flag(redis.call('XLEN', train) + redis.call('XLEN', predict) + redis.call('XLEN', feedback) > 0)
  return {sent, flag(exists(deleted)), sent, sent, 0, 0}
end

local added, published = extent_of(train)[1], redis.call('HMGET', report, 'epoch', 'count')
local applied = state[3] == ARGV[1] and tonumber(state[2]) == added
local reported = published[1] == state[1] and tonumber(published[2]) == added
local requests = backlog_of(predict) + backlog_of(feedback) > 0
return {1, 0, flag(not (applied and reported)), flag(requests), flag(redis.call('XLEN', jobs) > 0), tonumber(state[4] or 0)}
