-- Take back a reviewer's decision, and return the request to the queue under their claim.
--
-- Feedback that no worker has resolved is withdrawn: a worker commits only what is still pending, so even one that
-- has read it will not learn it. Resolved feedback is in the log, and the caller must first reverse it there.
local review, claims, copies, feedback = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local reviewer, request, seconds, reversed = ARGV[1], ARGV[2], ARGV[3], ARGV[4] == '1'

local claim, copy = cjson.decode(redis.call('HGET', claims, request) or '{}'), redis.call('HGET', copies, request)
if claim.reviewer ~= reviewer or not copy then return 'unknown' end

even_when_full(claims)
if claim.feedback and not reversed then
  local group = groups_of(feedback)[GROUP]
  local unread = not group or before(group['last-delivered-id'], claim.feedback)
  if not unread and redis.call('XACK', feedback, GROUP, claim.feedback) == 0 then return 'resolved' end
  redis.call('XDEL', feedback, claim.feedback)
end
local entry = claim.entry
if #redis.call('XRANGE', review, entry, entry) == 0 then
  entry = redis.call('XADD', review, '*', unpack(cjson.decode(copy)))
end
redis.call('HSET', claims, request, cjson.encode({reviewer = reviewer, entry = entry, expires = now() + seconds}))
return 'reopened'
